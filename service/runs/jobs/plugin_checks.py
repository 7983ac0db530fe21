"""The checks of a job that a worker must not run, as its plugin for their op is not the server's."""

from ...engine.ops import OPS
from ...engine.plugins.models import failure_of, release_of
from ..hosts import Host
from ..outcomes import Record
from ..plan import Job
from .tasks import CheckTask, TaskContext


def withheld_from(worker: Host, job: Job) -> list[Record]:
    """Gives the results of those checks: errors, or skips where the backend would not have run them anyway."""
    mismatches = {plugin.name: _mismatch(plugin.name, worker) for plugin in OPS.plugins}
    if not any(mismatches.values()):
        return []
    kernels = {backend.name: backend.ops for backend in worker.backends}
    records = []
    for assignment in job.assignments:
        target = assignment.target
        context = TaskContext(job.request, target, job.in_fleet)
        for index, name in assignment.checks.items():
            task = CheckTask(context, index, name)
            op = task.op
            if not (mismatch := mismatches.get(op)):
                continue
            if target.unavailable:
                records.append(task.not_run("skipped", target.unavailable))
            elif op not in kernels.get(target.backend, ()):
                records.append(task.not_run("skipped", f"The {target.backend} backend has no kernel for {op}."))
            else:
                records.append(task.not_run("error", mismatch))
    return records


def _mismatch(op: str, worker: Host) -> str | None:
    ours, theirs = release_of(OPS.plugins, "op", op), release_of(worker.plugins, "op", op)
    if ours == theirs:
        return None
    found = f"from {theirs}" if theirs else "from no plugin"
    mend = failure_of(worker.plugins, "op", op) or "Their checks may differ. Install the same package on both."
    return f"The server has the op {op} from {ours}, and the worker {worker.name} {found}. {mend}"
