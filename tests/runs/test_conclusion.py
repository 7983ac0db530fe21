"""Plans and verdicts for machines that the tests do not have."""

import pytest

from bf16check.engine.devices.models import BackendState
from bf16check.runs.conclusion import conclude
from bf16check.runs.hosts import Host, HostList
from bf16check.runs.jobs.tasks import CheckTask, TaskContext
from bf16check.runs.plan import Target, make_plan
from bf16check.runs.request import AcceptedRequest
from tests.runs.samples import a_run, gpu_host, outcome

BOTH = ["cuda:0", "cuda:1"]


def host(name, role="worker", cupy=BOTH, cudnn=BOTH):
    states = [
        BackendState(name=each, available=bool(at), reason=None if at else "Broken.", version="1", devices=at, ops=[])
        for each, at in (("cupy", cupy), ("cudnn", cudnn))
    ]
    return Host(**dict(gpu_host(name, cards=2)), online=True, role=role, backends=states)


def verdict(hosts, /, replaced_worker=None, **asked):
    """Each check that can run passes."""
    request = AcceptedRequest(backends=["cupy", "cudnn"], **asked)
    plan, environment = make_plan(request, ["relu.basic"], HostList(hosts=hosts, replaced_worker=replaced_worker), True)
    outcomes = [
        outcome(
            "relu.basic",
            "passed" if each.device else "skipped",
            host=each.host,
            backend=each.backend,
            device=each.device,
        )
        for each in plan.targets
    ]
    run = a_run().model_copy(update={"request": request, "environment": environment})
    return conclude(run, plan, outcomes, [], cancelled=False)


@pytest.mark.parametrize(
    ("second", "asked", "reason"),
    [
        (host("b"), {}, None),
        (host("b", cudnn=[]), {}, "cudnn is not available on b. Broken."),
        (host("b", cudnn=[]), {"hosts": ["a"]}, None),
        (host("b", cupy=[], cudnn=[]), {}, "The host b executed no check. Broken."),
        (host("b", "server", cupy=[], cudnn=[]), {}, None),
        (host("b", "server", cupy=[], cudnn=[]), {"hosts": ["*"]}, "The host b executed no check. Broken."),
        (host("b", cupy=BOTH[:1], cudnn=BOTH[:1]), {}, None),
        (host("b", cupy=BOTH[:1], cudnn=BOTH[:1]), {"devices": BOTH}, "No backend runs on cuda:1 of b."),
    ],
)
def test_one_hosts_results_do_not_hide_what_another_lacks(second, asked, reason):
    run = verdict([host("a"), second], **asked)
    assert (run.status, run.reason) == ("error" if reason else "passed", reason)


def test_a_server_that_only_keeps_the_history_gives_a_warning():
    assert "cupy is not available on b. Broken." in verdict([host("a"), host("b", "server", cupy=[])]).warnings


def test_a_server_in_a_workers_place_owes_what_the_worker_would():
    run = verdict([host("a"), host("b", "server", cudnn=[])], replaced_worker=host("b"))
    assert (run.status, run.reason) == ("error", "cudnn is not available on b. Broken.")


def test_twins_repeat_their_kernels_and_a_lone_card_need_not():
    request = AcceptedRequest(backends=["cupy"])
    plans = [make_plan(request, [], HostList(hosts=[host("a", cupy=cards)]), False)[0] for cards in (BOTH, BOTH[:1])]
    assert [[(each.repeat, each.uuid) for each in plan.targets] for plan in plans] == [
        [(3, "GPU-a-0"), (3, "GPU-a-1")],
        [(1, "GPU-a-0")],
    ]


def test_no_result_is_filed_under_a_card_that_did_not_compute_it():
    target = Target(host="a", backend="numpy", device="cpu", repeat=1, uuid="GPU-that-is-not-there")
    record = CheckTask(TaskContext(AcceptedRequest(), target, False), 0, "relu.basic").run()
    assert (record.outcome.status, "belongs to another card" in record.json) == ("error", True)
