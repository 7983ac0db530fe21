import json

import numpy as np
import pytest

from bf16check.engine.cases.catalog import find_check
from bf16check.engine.tensors.bundle import write_bundle
from tests.cases import NUMPY


def run(http, op, query="", **body):
    return http.post(f"/v1/ops/{op}/run?{query}", content=json.dumps(body)).json()


def shaped(**shapes):
    return {slot.replace("_", "."): {"shape": shape} for slot, shape in shapes.items()}


def test_ops_are_listed_with_slots_and_a_schema(http):
    ops = {op["name"]: op for op in http.get("/v1/ops").json()["ops"]}
    assert ops["fc"] == http.get("/v1/ops/fc").json()
    assert [(slot["name"], slot["optional"]) for slot in ops["fc"]["inputs"]] == [
        ("Input", False),
        ("W", False),
        ("Bias", True),
    ]
    assert ops["leaky_relu"]["attrs"]["properties"]["alpha"]["default"] == 0.02


def test_given_inputs_and_returned_outputs(http):
    result = run(http, "scale", "return_outputs=true", inputs={"X": [[1, "inf"]]}, attrs={"scale": 2, "bias": 1})
    assert (result["status"], result["check"], result["dtype"]) == ("passed", None, "bfloat16")
    assert result["tensors"] == {"Out": {"dtype": "bfloat16", "shape": [1, 2], "values": [3, "Infinity"]}}


def test_generated_inputs_follow_their_range_and_the_seed(http):
    body = {"inputs": {"X": {"shape": [50], "dtype": "fp16", "low": -3, "high": -2}}}
    first, same, other = (run(http, "abs", f"return_outputs=true&seed={seed}", **body) for seed in (1, 1, 2))
    assert first["dtype"] == "float16"
    assert all(2 <= value <= 3 for value in first["tensors"]["Out"]["values"])
    assert first["tensors"] == same["tensors"] != other["tensors"]


def test_generated_ids_stay_within_the_table(http):
    assert run(http, "lookup_table_v2", inputs=shaped(W=[5, 3], Ids=[99]), grad=["W"])["status"] == "passed"


@pytest.mark.parametrize(
    ("fields", "outputs"),
    [
        ({"grad": ["Filter"]}, ["Filter@GRAD"]),
        ({"no_grad_set": ["Filter"]}, ["Input@GRAD"]),
        ({"numeric_grad_delta": 0.005, "max_relative_error": 0.01}, ["Input@GRAD", "Filter@GRAD"]),
    ],
)
def test_gradients_for_some_inputs(http, fields, outputs):
    result = run(http, "conv2d", inputs=shaped(Input=[2, 3, 5, 5], Filter=[6, 3, 3, 3]), **fields)
    assert (result["status"], [output["name"] for output in result["outputs"]]) == ("passed", outputs)
    assert [each["passed"] for each in result["tolerance"]] == [True, True] * ("numeric_grad_delta" in fields)


def test_a_list_slot_is_differentiated_by_its_name(http):
    result = run(http, "sum", inputs=shaped(X_0=[3], X_1=[3]), grad=["X"])
    assert [output["name"] for output in result["outputs"]] == ["X.0@GRAD", "X.1@GRAD"]


def test_a_user_defined_gradient_is_that_of_the_mean_unless_an_upstream_gradient_is_given(http):
    inputs = {"X": [1, 2, 3, 4], "Y": [4, 8, 12, 16]}
    of_mean = run(http, "elementwise_mul", inputs=inputs, grad=["X"], expected={"X@GRAD": [1, 2, 3, 4]}, atol=0)
    given = run(
        http, "elementwise_mul", inputs=inputs | {"Out@GRAD": [1, 0, 0, 2]}, expected={"Y@GRAD": [1, 0, 0, 8]}, atol=0
    )
    assert [(result["status"], len(result["tolerance"])) for result in (of_mean, given)] == [("passed", 1)] * 2


@pytest.mark.parametrize(
    ("tolerance", "outside"),
    [
        ({"atol": 0.1}, 1),
        ({"atol": 0.6}, 0),
        ({"rtol": 0.06}, 1),
        ({"atol": 1e-3, "rtol": 0.06}, 0),
        ({"max_relative_error": 0.05}, 0),
        ({"max_relative_error": 0.04}, 1),
    ],
)
def test_the_callers_tolerance_stands_beside_the_grade_and_can_fail_the_check(http, tolerance, outside):
    result = run(http, "relu", inputs={"X": [10, -1, "NaN"]}, expected={"Out": [10.5, 0.0005, "NaN"]}, **tolerance)
    assert (result["grade"], result["tolerance"][0]["outside"]) == ("exact", outside)
    assert result["status"] == ("failed" if outside else "passed")


def test_a_tolerance_alone_is_held_against_the_reference(http):
    [comparison] = run(http, "exp", inputs={"X": [1]}, atol=1e-5)["tolerance"]
    assert (comparison["against"], comparison["passed"]) == ("reference", False)
    assert comparison["max_abs_error"] == pytest.approx(2.71875 - np.e)


@pytest.mark.parametrize(
    ("op", "body"),
    [
        ("reduce_max", {"inputs": {"X": [1, 1, 0], "Out@GRAD": 1}}),
        ("pool2d", {"inputs": {"X": [[[[1, 1]]]]}, "attrs": {"pooling_type": "max", "ksize": [1, 2]}, "grad": ["X"]}),
        ("relu", {"inputs": {"X": [1, "NaN"]}, "grad": ["X"]}),
        ("cast", {"inputs": {"X": [1, "NaN"]}, "attrs": {"out_dtype": "int32"}}),
        ("relu", {"inputs": {"X": [1]}, "expected": {"Out": {"bits": [16256]}}}),
    ],
)
def test_a_tolerance_does_not_fail_ties_unjudged_elements_or_expected_bits(http, op, body):
    result = run(http, op, **body, atol=1e-6)
    assert (result["status"], len(result["tolerance"])) == ("passed", 1)


def test_central_differences_see_a_kink(http):
    result = run(http, "relu", inputs={"X": [0.001, 1], "Out@GRAD": [1, 1]}, numeric_grad_delta=0.005, atol=0.01)
    assert (result["status"], result["grade"], result["tolerance"][0]["outside"]) == ("failed", "exact", 1)


def test_paddles_attributes_choose_a_backend_or_warn(http):
    attrs = {"use_cudnn": True, "use_mkldnn": False, "is_test": False, "mkldnn_data_type": "bfloat16"}
    chosen = run(http, "softmax", inputs={"X": [1, 2]}, attrs=attrs)
    overridden = run(http, "softmax", "backend=numpy", inputs={"X": [1, 2]}, attrs=attrs)
    assert (chosen["backend"], overridden["backend"], overridden["status"]) == ("cudnn", "numpy", "passed")
    assert chosen["warnings"] == overridden["warnings"]
    assert [warning.split("'")[1] for warning in chosen["warnings"]] == ["mkldnn_data_type", "is_test"]


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("relu", shaped(X=[]), {}),
        ("gelu", shaped(X=[0, 3]), {}),
        ("elementwise_div", shaped(X=[0, 3], Y=[3]), {}),
        ("elementwise_max", shaped(X=[], Y=[2]), {}),
        ("scale", shaped(X=[0], ScaleTensor=[]), {}),
        ("sum", shaped(X_0=[], X_1=[]), {}),
        ("concat", shaped(X_0=[0, 2], X_1=[0, 1]), {"axis": 1}),
        ("reduce_sum", shaped(X=[0, 3]), {}),
        ("reduce_mean", shaped(X=[]), {}),
        ("reduce_max", shaped(X=[0, 3]), {"dim": [1]}),
        ("softmax", shaped(X=[3, 0]), {}),
        ("log_softmax", shaped(X=[0, 3]), {}),
        ("layer_norm", shaped(X=[0, 3], Scale=[3], Bias=[3]), {}),
        ("matmul", shaped(X=[2, 0], Y=[0, 3]), {}),
        ("fc", shaped(Input=[0, 2], W=[2, 3], Bias=[3]), {}),
        ("conv2d", shaped(Input=[0, 1, 3, 3], Filter=[1, 1, 2, 2], Bias=[1]), {}),
        ("conv2d_transpose", shaped(Input=[0, 1, 3, 3], Filter=[1, 1, 2, 2]), {}),
        ("pool2d", shaped(X=[0, 1, 3, 3]), {"pooling_type": "max", "ksize": [2, 2]}),
        ("lookup_table_v2", shaped(W=[3, 2], Ids=[0]), {}),
        ("lookup_table_v2", shaped(W=[3, 2], Ids=[]), {}),
    ],
)
def test_empty_and_0d_tensors_work(http, op, inputs, attrs):
    for fields in ({}, {"numeric_grad_delta": 1e-5, "atol": 0.02}):
        result = run(http, op, inputs=inputs, attrs=attrs, **fields)
        is_empty = not any(output["elements"] for output in result["outputs"])
        expected = ("inconclusive", "The output is empty, so nothing was judged") if is_empty else ("passed", None)
        assert (result["status"], result["reason"]) == expected, result


IMAGE = shaped(Input=[1, 4, 5, 5], Filter=[6, 4, 3, 3])
TRANSPOSED = shaped(Input=[1, 4, 5, 5], Filter=[4, 2, 3, 3])
POOLED = shaped(X=[1, 1, 5, 5])
ONE = {"inputs": {"X": [1]}}


@pytest.mark.parametrize(
    ("op", "body", "words"),
    [
        ("matmul", {"inputs": shaped(X=[2, 3], Y=[4, 5])}, "X [2, 3] and Y [4, 5] do not fit"),
        ("matmul", {"inputs": shaped(X=[], Y=[1])}, "0-d"),
        ("matmul", {"inputs": shaped(X=[2, 3])}, "needs the input Y"),
        ("mul", {"inputs": shaped(X=[2, 3], Y=[3, 2]), "attrs": {"x_num_col_dims": 2}}, "X [2, 3] has too few"),
        ("fc", {"inputs": shaped(Input=[2, 3], W=[3, 4], Bias=[3])}, "Bias must have the shape [4]"),
        ("elementwise_add", {"inputs": shaped(X=[2, 3], Y=[2])}, "X [2, 3] and Y [2] do not broadcast"),
        ("elementwise_add", {"inputs": shaped(X=[2, 3], Y=[2]), "attrs": {"axis": 2}}, "'axis' is 2"),
        ("elementwise_add", {"inputs": {"X": [1], "Y": {"dtype": "int32", "values": [1]}}}, "Y is int32"),
        ("sum", {"inputs": {"X.0": [1], "X.1": {"dtype": "float32", "values": [1]}}}, "X.1 is float32"),
        ("conv2d", {"inputs": IMAGE, "attrs": {"strides": [0, 1]}}, "'strides.0'"),
        ("conv2d", {"inputs": IMAGE, "attrs": {"groups": 3}}, "'groups' is 3, which does not divide"),
        ("conv2d", {"inputs": IMAGE, "attrs": {"groups": 2}}, "Filter takes 8 channels"),
        ("conv2d", {"inputs": IMAGE, "attrs": {"dilations": [3, 3]}}, "leave no output"),
        ("conv2d", {"inputs": IMAGE, "attrs": {"paddings": [1, 1, 1]}}, "'paddings' is [1, 1, 1]"),
        ("conv2d", {"inputs": IMAGE, "attrs": {"stride": [1, 1]}}, "Did you mean 'strides'?"),
        ("conv2d", {"inputs": IMAGE, "attrs": {"groups": True}}, "no numbers"),
        ("conv2d", {"inputs": IMAGE, "attrs": {"paddings": [10**6, 10**6]}}, "BF16CHECK_MAX_CASE"),
        ("conv2d_transpose", {"inputs": TRANSPOSED, "attrs": {"output_size": [8, 7]}}, "height must be 7 to 7"),
        ("conv2d_transpose", {"inputs": TRANSPOSED, "attrs": {"output_padding": [1, 0]}}, "below the stride"),
        (
            "conv2d_transpose",
            {"inputs": TRANSPOSED, "attrs": {"output_padding": [0, 0], "output_size": [7, 7]}},
            "not both",
        ),
        ("pool2d", {"inputs": POOLED, "attrs": {"pooling_type": "max"}}, "'ksize' is needed"),
        (
            "pool2d",
            {"inputs": POOLED, "attrs": {"pooling_type": "max", "ksize": [1, 1], "strides": [3, 3], "ceil_mode": True}},
            "Frameworks disagree",
        ),
        ("softmax", {"inputs": shaped(X=[2, 3]), "attrs": {"axis": 2}}, "'axis' is 2, but X has the shape [2, 3]"),
        ("softmax", {"inputs": shaped(X=[])}, "X is 0-d"),
        ("reduce_max", {"inputs": shaped(X=[0, 3])}, "X [0, 3] is empty"),
        ("reduce_sum", {"inputs": shaped(X=[2, 3]), "attrs": {"dim": [0, -2]}}, "twice"),
        ("reduce_sum", {"inputs": shaped(X=[0, 2**31 - 1, 2**31 - 1])}, "BF16CHECK_MAX_CASE"),
        ("layer_norm", {"inputs": shaped(X=[2, 0])}, "nothing to normalise"),
        ("layer_norm", {"inputs": shaped(X=[2, 3], scale=[3])}, "Did you mean 'Scale'?"),
        ("concat", {"inputs": shaped(X_0=[2, 3], X_1=[2, 4])}, "X.1 must have the shape [2, 3]"),
        ("sum", {"inputs": shaped(X_0=[2], X_2=[2])}, "without gaps"),
        ("lookup_table_v2", {"inputs": {"W": [[1], [2]], "Ids": [2]}}, "Ids holds 2, which is out of range"),
        ("lookup_table_v2", {"inputs": {"W": [[1], [2]], "W.rows": [5, 9], "Ids": [1]}}, "not among W.rows"),
        ("lookup_table", {"inputs": {"W": [[1], [2]], "Ids": [0, 1]}}, "must end in a dimension of 1"),
        (
            "sgd",
            {"inputs": {"Param": [[1]], "Grad": [[1]], "Grad.rows": [1], "LearningRate": [1]}},
            "Grad.rows holds 1",
        ),
        ("cast", ONE | {"grad": ["X"]}, "cast has no gradient"),
        ("relu", {"inputs": {"X": {"dtype": "float64", "values": [1]}}}, "X is float64"),
        ("relu", {"inputs": {"X": [[1, 2], [3]]}}, "X: "),
        ("relu", {"inputs": shaped(X=[2**31 - 1] * 3)}, "BF16CHECK_MAX_CASE"),
        ("relu", {"inputs": shaped(X=[2**31 - 1] * 99)}, "99 dimensions"),
        ("relu", {"inputs": {"X": {"shape": [2], "low": 2}}}, "'low' is 2"),
        ("relu", {"inputs": {"X": {"shape": [2], "value": [1, 2]}}}, "Unknown field of X 'value'"),
        ("relu", {"input": {"X": [1]}}, "Did you mean 'inputs'?"),
        ("relu", [1], "JSON object"),
        ("relu", ONE | {"outputs": {"Out": [1]}}, "as 'expected'"),
        ("relu", {"inputs": {"X": [1], "Out@GRAD": {"shape": [1] * 9999}}}, "9999 dimensions"),
        ("reduce_sum", ONE | {"attrs": {"dim": [0] * 9999}}, "at most 16"),
        ("cast", {"dtype": "fp16", "inputs": {"X": {"dtype": "fp32", "values": [1]}}}, "from float32 to bfloat16"),
        ("relu", ONE | {"grad": ["Y"]}, "Unknown input to differentiate by 'Y'"),
        ("relu", ONE | {"no_grad_set": ["X"]}, "leaves no input"),
        ("relu", ONE | {"expected": {"Out": [1]}}, "need a tolerance"),
        ("relu", ONE | {"expected": {"Out": [1, 2]}, "atol": 1}, "must have the shape [1]"),
        ("relu", {"inputs": {"X": [1], "Out@GRAD": [1, 2]}}, "Out@GRAD must be bfloat16 [1]"),
        (
            "matmul",
            {"inputs": shaped(X=[300, 300], Y=[300, 300]), "numeric_grad_delta": 0.1, "atol": 1},
            "Central differences",
        ),
    ],
)
def test_a_bad_case_names_its_cause(http, op, body, words):
    response = http.post(f"/v1/ops/{op}/run", content=json.dumps(body))
    assert response.status_code == 422
    assert words in response.json()["detail"]


@pytest.mark.parametrize("bundle", ["safetensors", "npz", "json"])
@pytest.mark.parametrize(
    "query", [{"attrs": '{"strides": [2, 2], "paddings": [1, 1]}'}, {"attr.strides": "2,2", "attr.paddings": "[1, 1]"}]
)
@pytest.mark.parametrize("name", ["conv2d.stride", "conv2d.stride.float16.grad"])
def test_one_bundle_holds_the_callers_inputs_and_outputs(http, name, query, bundle):
    case = find_check(name).case()
    outputs = dict([NUMPY.run(case, "cpu").outputs.popitem()])
    result = http.post(
        "/v1/ops/conv2d/verify", params=query, content=write_bundle({**case.tensors, **outputs}, bundle)
    ).json()
    assert (result["status"], result["dtype"], [o["name"] for o in result["outputs"]]) == (
        "passed",
        case.dtype,
        list(outputs),
    )


def test_an_upload_may_be_json_with_its_own_attributes_and_dtype(http):
    body = {"attrs": {"alpha": 0.5}, "dtype": "fp32", "inputs": {"X": [-0.1, 3]}, "outputs": {"Out": [-0.05, 3]}}
    result = http.post("/v1/ops/leaky_relu/verify", json=body).json()
    assert (result["status"], result["dtype"], result["backend"]) == ("passed", "float32", "external")


@pytest.mark.parametrize(
    ("query", "body", "words"),
    [
        ("", [1, 2], "This is no bundle"),
        ("", {"X": [1], "Out@GRAD": [1], "Out": [1]}, "no forward output"),
        ("", {"X": [1]}, "no output to judge"),
        ("", {"X": [1], "Y": [1]}, "Unknown slot of softmax 'Y'"),
        ("", {"X": [1], "X@GRAD": [1]}, "upstream gradient Out@GRAD"),
        ("", {"inputs": {"X": {"shape": [1]}}, "outputs": {"Out": [1]}}, "X: "),
        ("attrs=axis:0", {"X": [1], "Out": [1]}, "attr.NAME=VALUE"),
        ("attr.axes=0", {"X": [1], "Out": [1]}, "Did you mean 'axis'?"),
        ("attr.axis=0", {"attrs": {"axis": 0}, "inputs": {"X": [1]}, "outputs": {"Out": [1]}}, "given twice"),
        ("dtype=fp16", {"dtype": "bf16", "inputs": {"X": [1]}, "outputs": {"Out": [1]}}, "Give it once"),
    ],
)
def test_a_bad_upload_names_its_cause(http, query, body, words):
    response = http.post(f"/v1/ops/softmax/verify?{query}", json=body)
    assert response.status_code == 422
    assert words in response.json()["detail"]
