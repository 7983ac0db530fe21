"""Audits of small models with random weights."""

import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.nn import functional

from benchmarks.audit.models import Language, Vision, made, train
from benchmarks.audit.planted import FAULTS, FaultyKernel, Planted, blamed, one_row, scaled
from bf16check import Client
from bf16check.errors import InvalidInput
from bf16check.testing import audit, register_reference
from bf16check.testing.auditing import parts
from tests.servers import clean_environment

pytestmark = pytest.mark.extras


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).bfloat16()


def faulty(op, shape, spoil, phase="forward"):
    return FaultyKernel(Planted("", None, "", phase, op, shape, spoil))


@pytest.mark.parametrize("kind", [Language, Vision])
@pytest.mark.parametrize(
    ("dtype", "options"),
    [(torch.bfloat16, {}), (torch.float32, {"autocast": True, "foreach": True})],
    ids=["bfloat16", "autocast"],
)
def test_a_training_step_has_no_false_alarm_and_keeps_its_results(kind, dtype, options):
    plain = made(kind, dtype)
    train(plain, **options)
    state, model = torch.get_rng_state(), made(kind, dtype)
    with audit(allow_known_faults=True) as report:
        train(model, **options)
    assert report.passed, report
    assert report.coverage.with_a_rule == report.coverage.calls
    assert {result.place.phase for result in report.results} == {"forward", "backward", "optimiser"}
    assert torch.equal(state, torch.get_rng_state())
    assert all(map(torch.equal, plain.state_dict().values(), model.state_dict().values()))


@pytest.mark.parametrize(
    "fault", [FAULTS[n] for n in (0, 1, 6, 10, 12, 17, 22, 24, 25, 26, 28)], ids=lambda each: each.name
)
def test_a_planted_fault_is_blamed_on_its_op_and_module_alone(fault):
    assert blamed(fault) == {(fault.op, fault.module, fault.phase)}


def test_parts_of_every_op_are_cut_where_they_are_independent(monkeypatch):
    monkeypatch.setattr(parts, "_SAMPLE", 200)
    models = [made(kind, torch.float32) for kind in (Language, Vision)]
    with audit(allow_known_faults=True) as report:
        for model in models:
            train(model)
    assert report.passed, report
    assert report.coverage.with_a_rule == report.coverage.calls


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_pytorchs_own_forms_of_losses_and_activations_are_no_fault(dtype):
    x, y = randn(64, 300).to(dtype).requires_grad_(), randn(300, 64).t().to(dtype)
    with audit(allow_known_faults=True) as report:
        losses = [loss(x, y) for loss in (functional.mse_loss, functional.huber_loss, functional.soft_margin_loss)]
        losses += [each(x).mean() for each in (functional.logsigmoid, torch.sigmoid)]
        losses += [functional.cross_entropy(x, torch.arange(64), reduction="none").mean(), x[[3] * 9].square().mean()]
        (1.37 * sum(losses)).backward()
    assert (report.passed, report.coverage.with_a_rule) == (True, report.coverage.calls), report


def test_the_default_states_its_share_and_everything_finds_one_element(monkeypatch):
    monkeypatch.setattr(parts, "_BLOCK", 2**16)
    x = randn(700, 600)

    def spoil(out, *_):
        out[350, 300] += 1

    with faulty("silu", x.shape, spoil):
        with audit() as sampled:
            for _ in range(8):
                functional.silu(x)
        with audit(everything=True) as whole:
            functional.silu(x)
    assert (sampled.coverage.calls, len(sampled.results)) == (8, 2)
    assert 0 < sampled.coverage.judged_elements < x.numel() / 3
    assert "% of all elements" in repr(sampled)
    assert whole.results[0].outputs[0].worst[0].index == [350, 300]
    with audit(everything=True) as whole:
        functional.silu(x)
    assert (whole.passed, whole.coverage.judged_elements) == (True, x.numel())


def test_a_known_fault_is_named_and_another_cause_in_that_op_is_not():
    norm, x = nn.LayerNorm(64).bfloat16(), randn(2048, 64).requires_grad_()
    with audit() as report:
        norm(x).backward(x.detach().flip(0) + 1)
    [fault] = report.faults
    assert (report.passed, fault.op, fault.modules) == (False, "aten.native_layer_norm_backward", ["LayerNorm"])
    assert "Known fault torch-7" in repr(report)
    assert "test_audit.py:" in fault.results[0].place.source
    with faulty("native_layer_norm_backward", x.shape, scaled(1.1), "backward"), audit(allow_known_faults=True) as new:
        norm(x).backward(x.detach().flip(0) + 1)
    assert [each.known_faults for each in new.failures] == [[]]


def test_what_is_not_judged_is_listed_and_nothing_judged_is_no_pass():
    x, sparse = torch.ones(3, 3, dtype=torch.float64), torch.eye(3).to_sparse()
    with audit() as report:
        x.t().exp()
        torch.rand(3)
        torch.arange(3) + 1
        sparse * 2
    assert (report.passed, report.coverage.calls, report.coverage.with_a_rule) == (False, 3, 0)
    assert [words for words in ("judged nothing", "float64", "random", "sparse") if words not in repr(report)] == []


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [(scaled(1), None), (scaled(2), "neither 0 nor 1"), (lambda out, *_: out[:20].fill_(1), "chance allows")],
)
def test_dropout_must_draw_zeros_and_ones_in_the_right_shares(spoil, reason):
    x = randn(256, 256)
    with faulty("bernoulli_", x.shape, spoil), audit() as report:
        functional.dropout(x)
    assert (report.passed, report.not_judged) == (reason is None, [])
    assert [reason in each.reason for each in report.failures] == ([True] if reason else [])


def test_it_shows_where_values_that_are_not_finite_first_arose():
    x = torch.tensor([300.0, 1]).half()
    with audit() as report:
        x.masked_fill(x > 2, -torch.inf).softmax(0)
        (x - x).log()
        square = x * x
        (square - square).exp()
    found = {kind: origin.op for kind, origin in report.first.items()}
    assert found == {"infinity": "aten.log.default", "float16 overflow": "aten.mul.Tensor", "NaN": "aten.sub.Tensor"}
    assert report.passed


def test_a_custom_op_is_judged_once_it_has_a_reference():
    @torch.library.custom_op("audited::double", mutates_args=("x",))
    def double(x: torch.Tensor, slip: float) -> None:
        x.mul_(2 + slip)

    def run(slip):
        x = randn(4, 64)
        with audit() as report:
            double(x, slip)
        return report

    assert "register_reference" in run(0.0).not_judged[0]
    register_reference(double, lambda x, slip: x.mul_(2))
    assert run(0.0).passed
    assert [(fault.op, fault.cause) for fault in run(0.1).faults] == [("audited.double", "scale_error")]
    with pytest.raises(InvalidInput, match="is no op"):
        register_reference(torch.relu, torch.relu)


def test_inference_mode_out_arguments_and_lists_of_tensors():
    x, out, listed = randn(8, 16), torch.empty(8, 8, dtype=torch.bfloat16), [randn(5), randn(6)]
    with torch.inference_mode(), audit() as report:
        functional.linear(x, x)
        torch.mm(x, x.t().contiguous(), out=out)
        torch._foreach_addcmul_(listed, listed, listed, [0.5, 2.0])
        torch._foreach_pow(listed, 2)
        torch._foreach_norm(listed)
    assert (report.passed, report.not_judged, len(report.results)) == (True, [], 9)


def test_a_saved_fault_reproduces_from_its_bundle_and_with_pytorch_alone(tmp_path):
    table, ids = torch.ones(1, 8, dtype=torch.bfloat16, requires_grad=True), torch.zeros(512, dtype=torch.int64)
    x = randn(1024, 96)
    with faulty("mm", (1024, 96), one_row(613)), audit(save=tmp_path / "new folder") as report:
        functional.embedding(ids, table).sum().backward()
        x @ x[:96]
    real, planted = sorted((tmp_path / "new folder").glob("*.py"))
    assert "bf16check" not in real.read_text()
    done = subprocess.run([sys.executable, real], capture_output=True, text=True)
    assert (done.returncode, "gives 256.0" in done.stdout, "from 512.0 to 512.0" in done.stderr) == (1, True, True)
    mended = subprocess.run([sys.executable, planted], capture_output=True, text=True)
    assert (mended.returncode, "at (613, " in mended.stdout) == (0, True)
    verify = [sys.executable, "-m", "bf16check", "verify", "graph", planted.with_suffix(".safetensors")]
    assert subprocess.run(verify, capture_output=True, env=clean_environment()).returncode == 1
    assert str(real) in report.faults[0].results[0].reproduce


def test_an_audit_is_posted_as_a_run_with_its_modules(server, http):
    model = made(Language)
    with FaultyKernel(FAULTS[1]), audit(allow_known_faults=True) as report:
        train(model)
    with Client(server.url) as client:
        run = client.post_run(report)
    assert (run.status, run.counts.failed) == ("failed", 1)
    assert run.counts.known_failures
    assert "% of all elements" in run.warnings[0]
    cells = http.get(f"/v1/runs/{run.id}/modules").json()["cells"]
    assert [(each["module"], each["op"]) for each in cells if each["counts"]["failed"]] == [
        ("Language.out", "aten.addmm")
    ]
    listed = http.get(f"/v1/runs/{run.id}/results", params={"module": "Language.gelu"}).json()["results"]
    assert [each["op"] for each in listed] == ["aten.gelu", "aten.gelu_backward"]


SCRIPT = """
import sys, torch
print(sys.argv[1:])
table = torch.ones(1, 8, dtype=torch.bfloat16, requires_grad=True)
torch.nn.functional.embedding(torch.zeros(512, dtype=torch.int64), table).sum().backward()
if __name__ == "__main__" and "crash" in sys.argv:
    raise ValueError
"""


@pytest.mark.parametrize(
    ("options", "arguments", "status"),
    [([], ["--save", "x"], 1), (["--allow-known-faults"], [], 0), (["--allow-known-faults"], ["crash"], 3)],
)
def test_the_command_runs_a_script_unchanged(options, arguments, status, server, tmp_path):
    (tmp_path / "my script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "bf16check", "audit", *options, "--junit", "out.xml", "my script.py", *arguments]
    environment = clean_environment(url=server.url)
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[0]) == (status, str(arguments)), done.stderr
    assert "in no module, backward, my script.py:5" in done.stdout
    assert "aten.embedding_dense_backward" in (tmp_path / "out.xml").read_text()
    with Client(server.url) as client:
        assert client.get_run(done.stdout.split()[-1][:-1]).status == {0: "passed", 1: "failed", 3: "error"}[status]
