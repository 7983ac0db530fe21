import numpy as np
import pytest

from bf16check import CheckFailed, Client, InvalidInput, UntestedWarning


def reduce_sum(x, dim, keep_dim, reduce_all):
    return (
        x.astype(np.float32)
        .sum(None if reduce_all else tuple(set(np.mod(dim, x.ndim))), keepdims=keep_dim)
        .astype(x.dtype)
    )


def rms_norm(x, scale=None, begin_norm_axis=-1, epsilon=1e-6, summed=None):
    rows = x.astype(np.float32).reshape(int(np.prod(x.shape[:begin_norm_axis])), -1)
    squares = np.square(rows[:, :summed]).sum(-1, keepdims=True) / np.float32(rows.shape[1])
    weights = 1 if scale is None else scale.astype(np.float32)
    return (rows / np.sqrt(squares + np.float32(epsilon)) * weights).reshape(x.shape).astype(x.dtype)


def one_block(x, scale=None, begin_norm_axis=-1, epsilon=1e-6):
    return rms_norm(x, scale, begin_norm_axis, epsilon, summed=8192)


def relu_unless(is_faulty):
    return lambda x: np.zeros_like(x) if is_faulty(x) else np.where(x < 0, np.zeros_like(x), x)


def trigger_of(function, op="relu", **keywords):
    return Client().search(function, op, cases=2000, raises=False, acknowledge=True, **keywords).trigger


def test_a_failure_names_its_threshold_and_a_case_that_fails_again(client):
    with pytest.raises(CheckFailed) as failure:
        client.search(one_block, "rms_norm", cases=500, seed=3)
    report = failure.value.report
    [result], trigger = report.results, report.trigger
    assert trigger.summary == "fails from 8,193 columns; 8,192 passes"
    assert (result.check, result.status, result.shapes["X"]) == ("rms_norm.search", "failed", (1, 8193))
    assert f"client.check(one_block, 'rms_norm', select='{trigger.case}', seed={result.seed})" in str(failure.value)

    [again] = client.check(one_block, "rms_norm", select=trigger.case, seed=result.seed, raises=False).results
    assert (again.status, again.inputs_sha256) == ("failed", result.inputs_sha256)
    assert client.check(rms_norm, "rms_norm", select=trigger.case, seed=result.seed)


def test_a_correct_function_passes_and_a_seed_draws_the_same_cases():
    def shapes_drawn(seed):
        seen = []
        report = Client().search(
            lambda x, dim, keep_dim, reduce_all: seen.append(x.shape) or reduce_sum(x, dim, keep_dim, reduce_all),
            "reduce_sum",
            cases=20,
            seed=seed,
        )
        assert (report.trigger, report.results[0].search.cases) == (None, {"passed": 20})
        assert "20 passed" in str(report)
        return seen

    assert shapes_drawn(1) == shapes_drawn(1) != shapes_drawn(2)


@pytest.mark.parametrize(
    ("is_faulty", "summary"),
    [
        (lambda x: x.size > 3000, "fails from 3,001 columns; 3,000 passes"),
        (lambda x: x.size > 1000 and x.size % 64 == 0, "fails at 1,024 columns; 1,023 and 1,025 pass"),
        (lambda x: x.ndim > 1 and len(x) > 700 and x.ndim == 2, "fails from 701 rows; 700 passes"),
        (lambda x: x.ctypes.data % 16, "fails with X in the layout misaligned, whatever the sizes"),
        (lambda x: True, "fails in the smallest case"),
    ],
)
def test_the_trigger_is_all_that_the_fault_needs(is_faulty, summary):
    assert trigger_of(relu_unless(is_faulty)).summary == summary


def test_an_option_is_part_of_the_trigger():
    def ignores_keep_dim(x, dim, keep_dim, reduce_all):
        return reduce_sum(x, dim, keep_dim, reduce_all) * x.dtype.type(1 + keep_dim)

    assert trigger_of(ignores_keep_dim, "reduce_sum").options == {"keep_dim": True}


def test_an_exception_is_shrunk_too():
    def out_of_room(x):
        assert x.shape[-1] <= 512, "too wide"
        return relu_unless(lambda _: False)(x)

    report = Client().search(out_of_room, "relu", cases=500, raises=False)
    assert report.results[0].status == "error"
    assert report.results[0].reason.startswith("It ends in an error from 513 columns; 512 passes. The function raised")


@pytest.mark.parametrize(
    "needs_scale",
    [lambda x, scale: rms_norm(x, scale.copy()), lambda x, *, weight: rms_norm(x, weight.copy())],
    ids=["by position", "by keyword"],
)
def test_a_function_that_needs_an_optional_input_is_told_why_it_got_none(needs_scale):
    [result] = Client().search(needs_scale, "rms_norm", cases=500, raises=False, acknowledge=True).results
    assert result.search.trigger.summary == "ends in an error with Scale left out, whatever the sizes"
    assert "This case has no Scale, so None was passed." in result.reason


def test_skipped_cases_are_counted_and_a_search_that_judged_nothing_does_not_pass():
    with pytest.warns(UntestedWarning, match="axis"):
        report = Client().search(
            lambda x: np.full_like(x, 1) if x.shape[-1] == 1 else decline(), "softmax", cases=15, raises=False
        )
    [result] = report.results
    assert sum(result.search.cases.values()) == 15
    assert any("cases were skipped: no kernel" in warning for warning in result.warnings)
    assert not Client().search(lambda x: decline(), "relu", cases=3, raises=False, acknowledge=True)


def decline():
    raise NotImplementedError("no kernel")


def test_shrinking_that_runs_out_of_time_says_so(monkeypatch):
    monkeypatch.setattr("bf16check.engine.search.search._LEAST_SECONDS_TO_SHRINK", 0)
    trigger = trigger_of(relu_unless(lambda x: True), seconds=0)
    assert (trigger.is_minimal, trigger.case) == (False, "relu.X=67")
    assert "time ran out" in trigger.summary


@pytest.mark.parametrize(
    ("op", "keywords", "words"),
    [
        ("relu", {"seconds": -1}, "`seconds`"),
        ("relu", {"cases": 0}, "`cases`"),
        ("relu", {"dtype": "int8"}, "dtype"),
        ("sgd", {"direction": "grad"}, "gradient"),
    ],
)
def test_bad_arguments_are_refused(op, keywords, words):
    with pytest.raises(InvalidInput, match=words):
        Client().search(lambda *tensors: tensors[0], op, **keywords)
