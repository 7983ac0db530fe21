"""Wrong outputs that an interval alone lets through, and right ones that it turns down: in process and over HTTP."""

import math

import numpy as np
import pytest
from scipy.special import erf

from benchmarks.scoreboard.kernels import sums
from bf16check import Client
from tests.cases import case_of, kinds, reference_of, stored, verdict

INF, NAN = math.inf, math.nan
RANDOM = np.random.default_rng

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(scope="module", params=["in process", "remote"])
def client(request):
    with Client(request.getfixturevalue("server").url if request.param == "remote" else None) as each:
        yield each


@pytest.fixture
def verify(client):
    def judged(op, inputs, outputs, dtype="bfloat16", require="staged", **attrs):
        inputs, outputs = ({slot: stored(x, dtype) for slot, x in each.items()} for each in (inputs, outputs))
        return client.verify_op(op, inputs, outputs, attrs, require=require)

    return judged


def wide(values, dtype="bfloat16"):
    return stored(values, dtype).astype(np.float32)


def softmax(x, axis=-1):
    terms = np.exp(x - x.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


# Elements that nobody judged


@pytest.mark.parametrize("garbage", [1e4, NAN])
def test_softmax_backward_is_judged_under_a_causal_mask(verify, garbage):
    x, upstream = wide(RANDOM(0).normal(size=(2, 64, 64)))
    x[np.triu_indices(64, 1)] = -INF
    y = softmax(x)
    inputs, gradient = {"X": x, "Out@GRAD": upstream}, y * (upstream - (upstream * y).sum(1, keepdims=True))
    right = verify("softmax", inputs, {"X@GRAD": gradient})
    assert (right.status, right.outputs[0].unjudged) == ("passed", 0)
    gradient[:63] = garbage
    wrong = verify("softmax", inputs, {"X@GRAD": gradient})
    assert (wrong.status, wrong.outputs[0].outside) == ("failed", 63 * 64)


POOL = {"pooling_type": "max", "ksize": [1, 3]}


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "right"),
    [
        ("log_softmax", {"X": [[0, -INF]], "Out@GRAD": [[1, 2]]}, {}, [[-2, 2]]),
        ("reduce_max", {"X": [-INF, 1, -INF], "Out@GRAD": 2}, {}, [0, 2, 0]),
        ("pool2d", {"X": [[[[-INF, 1, -INF]]]], "Out@GRAD": [[[[2]]]]}, POOL, [[[[0, 2, 0]]]]),
        ("elementwise_max", {"X": [-INF, 1], "Y": [0, -INF], "Out@GRAD": [2, 3]}, {}, [0, 3]),
        ("elementwise_min", {"X": [INF, 1], "Y": [0, INF], "Out@GRAD": [2, 3]}, {}, [0, 3]),
        ("relu", {"X": [INF, -INF], "Out@GRAD": [2, 3]}, {}, [2, 0]),
        ("gelu", {"X": [INF, -INF], "Out@GRAD": [2, 3]}, {}, [2, 0]),
        ("relu", {"X": [1, 1], "Out@GRAD": [NAN, -INF]}, {}, [NAN, -INF]),
        ("tanh", {"X": [NAN, 0], "Out@GRAD": [1, NAN]}, {}, [NAN, NAN]),
        ("matmul", {"X": [[1], [1]], "Y": [[2]], "Out@GRAD": [[NAN], [3]]}, {}, [[NAN], [6]]),
    ],
)
def test_a_gradient_is_judged_wherever_it_has_one_value(verify, op, inputs, attrs, right):
    assert verify(op, inputs, {"X@GRAD": right}, **attrs).grade == "exact"
    for place in range(np.size(right)):
        for garbage in (1e4, 0 if np.ravel(right)[place] else 1):
            wrong = np.array(right, float)
            wrong.flat[place] = garbage
            assert verify(op, inputs, {"X@GRAD": wrong}, **attrs).status == "failed"


def test_an_infinite_upstream_element_excuses_only_its_own_filter(verify):
    inputs = {"Input": np.ones((1, 1, 2, 2)), "Filter": np.ones((2, 1, 1, 1)), "Output@GRAD": np.ones((1, 2, 2, 2))}
    inputs["Output@GRAD"][0, 0, 0, 0] = INF
    for gradient, status in (([INF, 4], "passed"), ([NAN, 4], "passed"), ([INF, NAN], "failed"), ([4, 4], "failed")):
        assert verify("conv2d", inputs, {"Filter@GRAD": np.reshape(gradient, (2, 1, 1, 1))}).status == status


def test_an_output_that_is_mostly_unjudged_or_empty_does_not_pass(client, verify):
    cast = client.verify_op("cast", {"X": stored([NAN, 1e30, 1])}, {"Out": np.int32([7, 7, 1])}, {"out_dtype": "int32"})
    assert (cast.status, cast.outputs[0].unjudged) == ("inconclusive", 2)
    assert "2 of 3 elements have no single right value" in cast.reason
    overflown = verify("layer_norm", {"X": [[1e20, -1e20]]}, {"Y": [[NAN, NAN]]})
    assert (overflown.status, overflown.outputs[0].unjudged) == ("inconclusive", 2)
    empty = verify("relu", {"X": np.zeros((0, 3))}, {"Out": np.zeros((0, 3))})
    assert (empty.status, empty.reason) == ("inconclusive", "The output is empty, so nothing was judged")


# Long sums


@pytest.fixture(scope="module", params=[4096, pytest.param(14336, marks=pytest.mark.extras)])
def long_product(request):
    random = RANDOM(request.param)
    return {"X": wide(random.normal(size=(64, request.param))), "Y": wide(random.normal(size=(request.param, 256)))}


def test_a_long_product_passes_and_its_faults_are_named(verify, long_product):
    x, y = long_product.values()
    half = len(y) // 2
    assert verify("matmul", long_product, {"Out": x @ y}).status == "passed"
    split = verify("matmul", long_product, {"Out": wide(x[:, :half] @ y[:half]) + wide(x[:, half:] @ y[half:])})
    assert (split.status, split.grade, kinds(split)) == ("failed", "loose", ["low_precision_accumulation"])
    short = verify("matmul", long_product, {"Out": x[:, :-1] @ y[:-1]})
    assert (short.status, kinds(short)) == ("failed", ["tail"])
    assert f"The last of X's {len(y)} terms is left out" in short.findings[0].message


def truncating(terms):
    """The worst that is plausible: one accumulator, truncated at every addition."""
    total = np.zeros(terms.shape[1:])
    for term in terms:
        total = ((total + term).view(np.uint64) >> 29 << 29).view(np.float64)
    return total


def structured(kind, random, depth=4096):
    """Terms whose partial sums stray far further than chance takes them."""
    x, y = random.normal(size=(8, depth)), random.normal(size=(depth, 8))
    signs = {
        "halves": np.arange(depth) < depth // 2,
        "lanes": np.arange(depth) % 2,
        "blocks": np.arange(depth) // 512 % 2,
    }
    if kind in signs:
        return np.abs(x) * (2 * signs[kind] - 1), np.abs(y)
    if kind == "constants":
        return np.where(np.arange(depth) < depth // 4, 0.9, -0.3) + 0 * x, 0.7 + 0 * y
    if kind == "outliers":
        x[:, 0], x[:, -1], y[0], y[-1] = 3000, -3000, 1, 1
        return np.where(np.abs(x) < 1000, np.abs(x) / 4096, x), np.abs(y)
    return x, y


@pytest.mark.parametrize("kind", ["random", "halves", "lanes", "blocks", "constants", "outliers"])
def test_no_plausible_order_fails_whatever_the_structure_of_the_terms(kind):
    x, y = map(wide, structured(kind, RANDOM(1)))
    terms = x.T[:, :, None] * y[:, None, :]
    orders = [
        sums.sequential,
        sums.backwards,
        sums.shuffled,
        sums.lanes(32),
        sums.split(4),
        sums.tensor_core,
        truncating,
    ]
    for add_up in orders:
        outputs = {"Out": np.float32(add_up(terms))}
        result = Client().verify_op("matmul", {"X": stored(x), "Y": stored(y)}, outputs, {"force_fp32_output": True})
        assert result.status == "passed" if kind == "random" else result.status != "failed", result.reason


def test_one_wrong_element_of_a_long_product_fails(verify):
    x, y = wide(RANDOM(2).normal(size=(2, 48, 8192)))
    product = x @ y.T
    product.flat[np.argmin(np.abs(product))] += 1
    result = verify("matmul", {"X": x, "Y": y}, {"Out": product}, transpose_Y=True)
    assert (result.status, result.outputs[0].outside) == ("failed", 1)


# Intervals too wide to mean anything

CANCELLING = np.tile(wide(RANDOM(3).normal(size=(4, 500)) ** 3 * 1e7), 2) * np.repeat([1, -1], 500)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "slot", "right", "far"),
    [
        ("reduce_sum", {"X": [1e20, -1e20, 1]}, {}, "Out", 1, 12345),
        ("reduce_sum", {"X": [1e20, 1, -1e20]}, {}, "Out", 1, 0),
        ("matmul", {"X": [1e10, 1, 1e10], "Y": [1e10, 3, -1e10]}, {}, "Out", 3, 0),
        ("reduce_sum", {"X": CANCELLING}, {"dim": [1]}, "Out", [0, 0, 0, 0], [0, 1000, 0, 0]),
        ("layer_norm", {"X": np.ones((2, 64))}, {}, "Y", np.zeros((2, 64)), np.eye(2, 64) * 2),
    ],
)
def test_an_output_that_passes_only_by_the_width_of_its_interval_is_inconclusive(
    verify, op, inputs, attrs, slot, right, far
):
    correct, unproven = (verify(op, inputs, {slot: output}, **attrs) for output in (right, far))
    assert (correct.status, correct.grade) == ("passed", "exact")
    assert (unproven.status, unproven.outputs[0].unproven) == ("inconclusive", np.sum(np.not_equal(right, far)))
    assert unproven.grade != "exact"
    assert unproven.outputs[0].worst[0].index == np.argwhere(np.not_equal(right, far))[0].tolist()
    assert verify(op, inputs, {slot: far}, require="exact", **attrs).status == "failed"


NARROW_ROW = [100, 100.5, 101, 102]


@pytest.mark.parametrize(
    ("op", "inputs", "slot", "place", "garbage"),
    [
        ("log_softmax", {"X": [[1000, 1000, -1e4]]}, "Out", 0, 3),
        ("layer_norm", {"X": [NARROW_ROW], "Scale": [1] * 4, "Bias": [1000, 0, 0, 0]}, "Y", 1, 30),
        ("layer_norm", {"X": [NARROW_ROW, [0] * 4], "Y@GRAD": [[1, 2, 4, -1]] * 2}, "X@GRAD", 1, 30),
        ("softmax", {"X": [[-1e9] * 4, [1, 2, 3, 4]], "Out@GRAD": [[1, 2, 4, -1], [1e3, 0, 0, 0]]}, "X@GRAD", 0, 0.125),
        ("log_softmax", {"X": [[-1e9] * 2, [1, 2]], "Out@GRAD": [[1, 2], [1e3, 0]]}, "X@GRAD", 0, -0.75),
        ("sqrt", {"X": [-0.0, 1], "Out@GRAD": [1, 1]}, "X@GRAD", 0, 7),
        ("sqrt", {"X": [-1e-39, 1], "Out@GRAD": [1, 1]}, "X@GRAD", 0, 7),
        ("mish", {"X": [-7, 1]}, "Out", 0, 0.02),
        ("swish", {"X": [1e9, 1], "Out@GRAD": [1, 1000]}, "X@GRAD", 0, 2),
        ("gelu", {"X": [-3.5, 1e4], "Out@GRAD": [1, 1000]}, "X@GRAD", 1, 900),
        ("mish", {"X": [1e4, 1], "Out@GRAD": [1, 1000]}, "X@GRAD", 0, -0.5),
    ],
)
def test_a_mask_or_an_outlier_elsewhere_excuses_no_garbage(verify, op, inputs, slot, place, garbage):
    output = reference_of(case_of(op, inputs), slot).copy()
    assert verify(op, inputs, {slot: output}).status == "passed"
    output.flat[place] = garbage
    assert verify(op, inputs, {slot: output}).status != "passed"


def test_a_divisors_square_that_underflows_excuses_no_garbage(verify):
    inputs = {"X": [1e-3, 1], "Y": [1e-4, 1e-2], "Out@GRAD": [1e-4, 1]}
    assert verify("elementwise_div", inputs, {"Y@GRAD": [-500, -1e4]}, "float16").status == "inconclusive"


def test_a_flushed_divisor_excuses_no_finite_garbage(verify):
    inputs = {"X": [[1e-20, -2e-20, 4e-20]], "Y@GRAD": [[1, 2, -4]]}
    gradient = reference_of(case_of("rms_norm", inputs, epsilon=0)).copy()
    gradient[0, 0] = 0
    assert verify("rms_norm", inputs, {"X@GRAD": gradient}, epsilon=0).status == "failed"


def test_a_flushed_subnormal_owes_nothing_to_an_interval_that_holds_zero():
    case = case_of("softmax", {"X": [[0, -100]], "Out@GRAD": [[1, 2]]}, "float32")
    assert verdict(case, [[0, 0]]).status == "passed"
    assert verdict(case, [[0, 0]], subnormals="preserve").status == "inconclusive"


def test_a_sum_overflows_only_to_the_sign_of_its_terms(verify):
    inputs = {"X": [[1e30, 1], [0, 1]], "Y": [[1e30], [1]]}
    assert [verify("matmul", inputs, {"Out": [[end], [1]]}).status for end in (INF, -INF)] == ["passed", "failed"]


def test_shares_that_underflow_excuse_no_more_than_their_own_size(verify):
    inputs, thrice = {"X": np.ones(4096), "Out@GRAD": 1e-4}, 1e-4 * (np.arange(4096) < 3)
    assert verify("reduce_max", inputs, {"X@GRAD": np.full(4096, 1e-4 / 4096)}, "float16").status == "passed"
    assert verify("reduce_max", inputs, {"X@GRAD": thrice}, "float16").status == "failed"


def test_a_saturated_fused_activation_has_a_tight_gradient(verify):
    inputs = {"Input": [[30], [1]], "W": [[1]], "Out@GRAD": [[1], [100]]}
    for first, status in ((1, "passed"), (0, "failed")):
        assert verify("fc", inputs, {"Input@GRAD": [[first], [108.3]]}, activation_type="gelu_tanh").status == status


def test_a_variance_that_underflows_with_no_epsilon_may_give_nan(verify):
    inputs = {"X": [[1e-30, 2e-30, 6e-30]], "Scale": [1, 1, 1], "Y@GRAD": [[1, 1, 1]]}
    assert verify("layer_norm", inputs, {"Scale@GRAD": [NAN] * 3}, "float32", epsilon=0).status == "inconclusive"


def test_exact_means_correctly_rounded(verify):
    assert verify("reduce_mean", {"X": [1, 1 + 2**-7]}, {"Out": 1}).grade == "exact"
    assert verify("reduce_mean", {"X": [1, 1 + 2**-7]}, {"Out": 1 + 2**-7}).grade == "single"
    assert verify("gelu", {"X": [1, -10]}, {"Out": [0.84134, 0]}).grade == "single"


# Faults that no check exposed


def one_pass_layer_norm(x, scale=None, bias=None):
    rows = x.astype(np.float32)
    mean = rows.mean(1, keepdims=True)
    y = (rows - mean) / np.sqrt(np.maximum((rows * rows).mean(1, keepdims=True) - mean * mean, 0) + np.float32(1e-5))
    return (y if scale is None else y * scale.astype(np.float32) + bias.astype(np.float32)).astype(x.dtype)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_variance_that_cancels_is_caught_and_named(client, dtype):
    report = client.check(one_pass_layer_norm, "layer_norm", dtype=dtype, select="*.nearly_constant*", raises=False)
    assert [(each.status, kinds(each)) for each in report.results] == [("failed", ["cancellation"])]


def test_a_variance_that_cancels_is_caught_on_the_callers_own_row(verify):
    x = stored([[1008] * 3 + [1000] * 4093])
    result = verify("layer_norm", {"X": x}, {"Y": one_pass_layer_norm(x)})
    assert (result.status, kinds(result), result.findings[0].kind) == ("failed", ["cancellation"], "wrong_variant")


ROW, OVERLAPPING = [[[[3, 3, 3, 1]]]], {"pooling_type": "max", "ksize": [1, 2]}


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "right", "wrong"),
    [
        ("reduce_max", {"X": [3, 3, 1], "Out@GRAD": 2}, {}, [[[2, 0, 0]], [[1, 1, 0]]], [[[0, 0, 0]], [[2, 2, 0]]]),
        ("reduce_max", {"X": [3, 3], "Out@GRAD": INF}, {}, [[[INF, INF]]], [[[0, 0]], [[77, 5]]]),
        ("reduce_max", {"X": [3, 3], "Out@GRAD": NAN}, {}, [[[NAN, 0]], [[NAN, NAN]]], [[[0, 0]]]),
        ("reduce_max", {"X": [1e-39, 0], "Out@GRAD": 1}, {}, [[[1, 0]], [[0.5, 0.5]]], [[[0, 0]], [[1, 1]]]),
        ("reduce_max", {"X": [-INF] * 3, "Out@GRAD": 1}, {}, [[[1 / 3] * 3]], [[[0, 0, 0]], [[0.3] * 3]]),
        (
            "elementwise_max",
            {"X": [1], "Y": [1], "Out@GRAD": [2]},
            {},
            [[[2], [0]], [[1], [1]]],
            [[[0], [0]], [[2], [2]]],
        ),
        (
            "elementwise_min",
            {"X": [1, 2], "Y": [1], "Out@GRAD": [2, 4]},
            {},
            [[[2, 0], [4]], [[0, 0], [6]]],
            [[[0, 0], [4]]],
        ),
        (
            "pool2d",
            {"X": ROW, "Out@GRAD": [[[[1, 2, 4]]]]},
            OVERLAPPING,
            [[[[[[1, 2, 4, 0]]]]], [[[[[0, 1, 6, 0]]]]]],
            [[[[[[0, 0, 4, 0]]]]], [[[[[1, 3, 6, 0]]]]]],
        ),
    ],
)
def test_the_shares_of_tied_maxima_must_add_up(verify, op, inputs, attrs, right, wrong):
    def result(gradients):
        return verify(op, inputs, dict(zip(("X@GRAD", "Y@GRAD"), gradients, strict=False)), **attrs)

    assert [result(each).status for each in right] == ["passed"] * len(right)
    for failed in map(result, wrong):
        assert (failed.status, failed.grade, kinds(failed)[0]) == ("failed", "wrong", "tie_shares")


def test_a_named_check_has_ties(client):
    def strict(upstream, x, dim):
        is_largest = x == x.max(-1, keepdims=True)
        return (upstream[:, None] * (is_largest & (is_largest.sum(-1, keepdims=True) == 1))).astype(x.dtype)

    x, upstream = client.inputs("reduce_max.ties.grad").values()
    assert kinds(client.verify("reduce_max.ties.grad", {"X@GRAD": strict(upstream, x, -1)})) == ["tie_shares"]


# Forms that kernels ship


def sigmoid_by_tanh(x):
    return 0.5 * np.tanh(0.5 * x) + 0.5


def softmax_scaled_first(x):
    scaled = x * np.float32(math.log2(math.e))
    terms = np.exp2(scaled - scaled.max(-1, keepdims=True))
    return terms / terms.sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("sigmoid.every_pattern", sigmoid_by_tanh),
        ("swish.every_pattern", lambda x: x * sigmoid_by_tanh(x)),
        ("tanh.every_pattern", lambda x: 2 / (1 + np.exp(-2 * x)) - 1),
        ("tanh.curve.float32", lambda x: 1 - 2 / (1 + np.exp(2 * x))),
        ("softmax.large_logits.float32", softmax_scaled_first),
    ],
)
def test_a_shipped_form_passes_and_its_loss_is_reported(client, name, form):
    x = client.inputs(name)["X"]
    result = client.verify(name, {"Out": form(x.astype(np.float32)).astype(x.dtype)}, require="single")
    assert (result.status, result.grade) == ("passed", "single")
    assert [(finding.cause, finding.fails) for finding in result.findings] == [("lossy_form", False)]


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("tanh.curve", lambda x: 2 * wide(1 / (1 + np.exp(-2 * x))) - 1),
        ("swish.curve", lambda x: x * wide(0.5 * wide(np.tanh(0.5 * x)) + 0.5)),
    ],
)
def test_such_a_form_fails_by_name_with_16_bit_intermediates(client, name, form):
    result = client.verify(name, {"Out": stored(form(client.inputs(name)["X"].astype(np.float32)))})
    assert (result.status, kinds(result)) == ("failed", ["cancellation"])


def test_a_finding_that_does_not_explain_the_failure_does_not_lead(client):
    x = client.inputs("gelu.every_pattern")["X"].astype(np.float32)
    y = x * (1 + erf(x * np.float32(0.5**0.5))) * np.float32(0.5)
    y[np.abs(y) < 2.0**-126] = 0
    allowed = client.verify("gelu.every_pattern", {"Out": stored(y)})
    assert (allowed.status, kinds(allowed), allowed.outputs[0].unjudged > 0) == ("passed", ["flush_to_zero"], True)
    y[x == INF] = NAN
    failed = client.verify("gelu.every_pattern", {"Out": stored(y)})
    assert (failed.status, failed.findings) == ("failed", [])
    assert failed.warnings[0].startswith("Allowed, and not the cause: flush_to_zero in Out.")
