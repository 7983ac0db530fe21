import pytest

from bf16check.engine.plugins.models import Plugin
from bf16check.runs.analysis.twins import compare_twins, left_out
from bf16check.runs.models import Environment
from tests.runs.samples import gpu_host, outcome


def twins_of(hosts, checks):
    """`checks` has a letter for each device: its bits, or ? where it fails to repeat them, or - where it has none."""
    placed = [(host.name, "cupy", device.id) for host in hosts for device in host.devices]
    outcomes = [
        outcome(check, host=host, device=device, bits=None if bits == "-" else bits, is_steady=bits != "?")
        for check, letters in checks.items()
        for (host, _, device), bits in zip(placed, letters, strict=True)
    ]
    return compare_twins(Environment(hosts=hosts), placed, outcomes)


@pytest.mark.parametrize(
    ("letters", "compared", "differs", "unrepeatable", "disagree"),
    [
        ("xxx", 1, [], [], False),
        ("xyx", 1, [1], [], False),
        ("xx?", 1, [], [2], False),
        ("xyxxz", 1, [1, 4], [], False),
        ("xy?xx", 1, [1], [2], False),
        ("xx", 1, [], [], False),
        ("xy", 1, [], [], True),
        ("x?", 0, [], [], True),
        ("??", 0, [], [], False),
        ("xy-", 1, [], [], True),
        ("x--", 0, [], [], False),
        ("xyz", 1, [], [], True),
        ("xxyy", 1, [], [], True),
        ("x??", 0, [], [], False),
        ("xy??", 0, [], [], False),
        ("xxx??", 1, [], [], True),
    ],
)
def test_who_is_named(letters, compared, differs, unrepeatable, disagree):
    [group] = twins_of([gpu_host("a", cards=len(letters))], {"relu.basic": letters})
    assert group.compared == compared
    assert [odd.device for odd in group.odd if odd.differs == ["relu.basic"]] == [f"cuda:{i}" for i in differs]
    assert [odd.device for odd in group.odd if odd.unrepeatable] == [f"cuda:{i}" for i in unrepeatable]
    assert (group.disagreement is not None) == disagree


def test_a_kernel_that_most_devices_sometimes_fail_to_repeat_blames_nobody_for_luck():
    atomics = {"conv2d.a.grad": "?xx", "conv2d.b.grad": "x?x", "conv2d.c.grad": "xxy"}
    [group] = twins_of([gpu_host("a", cards=3)], atomics | {"conv2d.a": "xxx"})
    assert (group.odd, group.disagreement) == ([], None)


def test_nor_does_one_that_a_few_devices_fail_to_repeat():
    [group] = twins_of([gpu_host("a", cards=5)], {"conv2d.a": "?xxxx", "conv2d.b": "x?xxx", "conv2d.c": "xxxxx"})
    assert (group.odd, group.disagreement.checks) == ([], ["conv2d.a", "conv2d.b"])


def test_a_check_that_nobody_repeats_does_not_hide_a_faulty_card():
    faulty = dict.fromkeys(["matmul.a", "matmul.b", "matmul.c"], "xyx")
    [group] = twins_of([gpu_host("a", cards=3)], faulty | {"matmul.split": "???"})
    assert (group.compared, [(odd.device, odd.differs) for odd in group.odd]) == (3, [("cuda:1", list(faulty))])


@pytest.mark.parametrize("other", [{"cublas": "13.1"}, {"multiprocessors": 114}])
def test_another_make_or_library_is_no_twin_and_is_pointed_out(other):
    hosts = [gpu_host("a"), gpu_host("b", memory_total=1), gpu_host("c", **other)]
    [group] = twins_of(hosts, {"relu.basic": "xxy"})
    assert ([place.host for place in group.devices], group.odd) == (["a", "b"], [])
    [warning] = left_out(Environment(hosts=hosts), [(host.name, "cupy", "cuda:0") for host in hosts])
    assert warning.startswith("c/cuda:0 is not compared with the other Some card on cupy")


def test_one_card_seen_by_two_hosts_has_one_vote():
    hosts = [gpu_host("a", uuid="GPU-1"), gpu_host("b", uuid="GPU-1"), gpu_host("c")]
    [group] = twins_of(hosts, {"relu.basic": "yyx"})
    assert group.odd == []
    assert group.disagreement.message.startswith("a/cuda:0 and c/cuda:0 (Some card, cupy) disagree on 1 of the checks.")


def test_the_message_names_the_device_and_a_driver_of_its_own():
    hosts = [gpu_host("a"), gpu_host("b", driver="575.51.03"), gpu_host("c")]
    [group] = twins_of(hosts, {"relu.a": "xyx", "gelu.b": "x?x", "relu.c": "xxx"})
    assert [odd.message for odd in group.odd] == [
        "b/cuda:0 is the odd one out of 3 (Some card, cupy): it gives other bits than the majority on 1, and alone "
        "fails to repeat its own bits on 1 of 3 checks. It alone has the driver 575.51.03."
    ]


@pytest.mark.parametrize("difference", [{}, {"version": "1.1"}, {"source": "edited"}])
def test_only_devices_with_the_same_build_of_a_backends_plugin_are_twins(difference):
    plugin = Plugin(kind="backend", name="cupy", package="acme", version="1.0", source="first")
    hosts = [gpu_host("a"), gpu_host("b")]
    hosts[0].plugins, hosts[1].plugins = [plugin], [plugin.model_copy(update=difference)]
    assert len(twins_of(hosts, {})) == (0 if difference else 1)
