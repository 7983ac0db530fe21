"""Runs of stand-in results, planned and concluded by the real code, and put straight into a server's history."""

from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from bf16check.engine.verdict.report import OutputReport
from bf16check.runs.conclusion import conclude
from bf16check.runs.history import History
from bf16check.runs.hosts import HostList
from bf16check.runs.models import Progress, Run, RunResult, new_run_id
from bf16check.runs.outcomes import Record, count
from bf16check.runs.plan import make_plan
from bf16check.runs.request import AcceptedRequest


def stand_in_result(request, target, index, check, status="passed", bits="usual"):
    grade = "single" if status == "passed" else "wrong"
    figures = {"elements": 1, "outside": 0, "correctly_rounded": 1, "max_ulp": 0, "ulp_histogram": {}, "worst": []}
    return RunResult(
        **target.model_dump(include={"host", "backend", "device"}),
        index=index,
        check=check,
        op=check.partition(".")[0],
        dtype="bfloat16",
        seed=request.seed,
        require=request.require,
        status=status,
        grade=grade,
        known_failure=request.expects_failure(check, target.backend),
        seconds=0,
        inputs_sha256=check,
        outputs=[OutputReport(name="Out", grade=grade, sha256=bits, unjudged=0, **figures)],
    )


def store_run(server, hosts, checks, unusual=(), cancelled_after=None, lost=(), **asked):
    """Gives the run's id. Each check passes with the same bits, unless `unusual` has fields for (host, check).

    The hosts named in `lost` give no result.
    """
    request = AcceptedRequest(**{"suite": "smoke", "backends": ["cupy"]} | asked)
    plan, environment = make_plan(request, checks, HostList(hosts=hosts), len(hosts) > 1)
    records = [
        Record.of(stand_in_result(request, each.target, index, check, **dict(unusual).get((host.name, check), {})))
        for host in hosts
        if host.name not in lost
        for each in plan.job("", host.name, request).assignments
        for index, check in each.checks.items()
    ][:cancelled_after]
    outcomes, now = [record.outcome for record in records], datetime.now(UTC)
    run = Run(
        id=new_run_id(now),
        status="running",
        created_at=now,
        finished_at=now,
        labels=request.labels,
        request=request,
        counts=count(outcomes),
        progress=Progress(done=len(records), total=plan.total),
        environment=environment,
    )
    problems = [f"The host {name} is offline." for name in lost]
    with closing(History(Path(server.data_dir))) as history:
        history.add(conclude(run, plan, outcomes, problems, cancelled_after is not None), records=records)
    return run.id
