import io
import json
import subprocess
import zipfile

import numpy as np
import pytest

from bf16check.engine.cases.catalog import find_check
from bf16check.engine.tensors.bundle import read_bundle, write_bundle
from bf16check.engine.tensors.digests import digest_all
from tests.cases import NUMPY, stored


def names(http, **filters):
    return [check["name"] for check in http.get("/v1/checks", params=filters).json()["checks"]]


def test_filters(http):
    assert names(http, op="softmax", suite="smoke", dtype="FP16") == [
        "softmax.basic.float16",
        "softmax.basic.float16.grad",
    ]
    assert names(http, select="relu.basic*,abs.basic", dtype="bf16", direction="forward") == ["relu.basic", "abs.basic"]
    assert names(http, select="nothing*") == []
    of_each_suite = {"softmax.basic", "softmax.large_logits", "softmax.vocabulary", "softmax.columns_8193.float16.grad"}
    assert of_each_suite < set(names(http, op="softmax"))


def test_a_check_states_its_slots(http):
    check = http.get("/v1/checks/layer_norm.basic").json()
    assert (check["op"], check["dtype"], check["suites"]) == ("layer_norm", "bfloat16", ["smoke", "standard", "full"])
    assert check["attrs"] == {"begin_norm_axis": 1, "epsilon": 1e-5}
    assert check["inputs"]["Scale"] == {"dtype": "float32", "shape": [20], "optional": False}
    assert check["outputs"]["Mean"] == {"dtype": "float32", "shape": [10], "optional": True}
    assert list(http.get("/v1/checks/layer_norm.basic.grad").json()["outputs"]) == ["X@GRAD", "Scale@GRAD", "Bias@GRAD"]


def test_a_run_can_be_reproduced_by_its_own_line(http):
    result = http.post("/v1/checks/softmax.large_logits/run?seed=7&gate=true&require=single").json()
    again = json.loads(subprocess.check_output(f"no_proxy='*' {result['reproduce']} -s", shell=True))
    assert (result["status"], result["backend"], result["device"], result["seed"]) == ("passed", "numpy", "cpu", 7)
    assert {**again, "kernel_seconds": 0, "reproduce": 0} == {**result, "kernel_seconds": 0, "reproduce": 0}


def test_a_device_that_is_missing_is_a_skip_and_never_green(http):
    response = http.post("/v1/checks/relu.basic/run?device=gpu:0&gate=true")
    assert (response.status_code, response.json()["status"]) == (409, "skipped")
    assert "not on cuda:0" in response.json()["reason"]


@pytest.mark.parametrize("bundle", ["safetensors", "npz", "json"])
@pytest.mark.parametrize(
    "name", ["layer_norm.basic", "lookup_table.sparse.float16.grad", "reduce_sum.all", "relu.strided"]
)
def test_inputs_out_and_outputs_back(http, name, bundle):
    check = find_check(name)
    fetched = http.get(f"/v1/checks/{name}/inputs", params={"seed": 3, "output": bundle}).content
    inputs = read_bundle(fetched, lambda slot: check.signature.inputs[slot].dtype, 2**30)
    outputs = write_bundle(NUMPY.run(check.case(3), "cpu").outputs, bundle)
    result = http.post(f"/v1/checks/{name}/verify?seed=3", content=outputs).json()
    assert (result["status"], result["backend"], result["inputs_sha256"]) == ("passed", "external", digest_all(inputs))
    assert http.post(f"/v1/checks/{name}/verify?gate=true", content=outputs).status_code == 409


def test_an_npz_may_hold_bfloat16_as_numpy_saves_it_and_optional_outputs_may_be_left_out(http):
    file = io.BytesIO()
    np.savez(file, Y=NUMPY.run(find_check("layer_norm.basic").case(), "cpu").outputs["Y"])
    result = http.post("/v1/checks/layer_norm.basic/verify", content=file.getvalue()).json()
    assert (result["status"], [output["name"] for output in result["outputs"]]) == ("passed", ["Y"])


def test_non_finite_numbers_are_strings(http):
    response = http.post("/v1/checks/cast.from_bool/verify", content='{"Out": [NaN, 0, "-inf"]}')
    worst = json.loads(response.text, parse_constant=pytest.fail)["outputs"][0]["worst"]
    assert [each["got"] for each in worst] == ["NaN", "-Infinity"]


@pytest.mark.parametrize(
    ("outputs", "detail"),
    [
        ({}, "The output Out is missing. It must be bfloat16 [10, 10]."),
        ({"out": stored(np.zeros((10, 10)))}, "Unknown output 'out'. Did you mean 'Out'?"),
        ({"Out": stored(np.zeros((10, 10))), "Y": stored([1])}, "Unknown output 'Y'."),
        ({"Out": stored(np.zeros((10, 10))), "X": stored([1])}, "X must be bfloat16 [10, 10], but is bfloat16 [1]."),
        ({"Out": stored(np.zeros(100))}, "Out must be bfloat16 [10, 10], but is bfloat16 [100]."),
        ({"Out": np.zeros((10, 10), np.float32)}, "Out must be bfloat16 [10, 10], but is float32 [10, 10]."),
        ({"Out": np.zeros((10, 10), np.uint8)}, "Out must be bfloat16 [10, 10], but is uint8 [10, 10]."),
    ],
)
def test_a_wrong_bundle_says_what_was_expected(http, outputs, detail):
    response = http.post("/v1/checks/softmax.basic/verify", content=write_bundle(outputs, "safetensors"))
    assert (response.status_code, response.json()["detail"][: len(detail)]) == (422, detail)


@pytest.mark.parametrize(
    ("method", "path", "status", "words"),
    [
        ("POST", "/v1/checks/sofmax.large_logit/run", 404, "Did you mean 'softmax.large_logits'?"),
        ("GET", "/v1/checks/softmax.basic.grad.float16", 404, "Did you mean 'softmax.basic"),
        ("GET", f"/v1/checks/{'x' * 5000}", 404, "xxx..."),
        ("GET", "/v1/checks?op=convolution2d", 404, "Did you mean 'conv2d'?"),
        ("GET", "/v1/checks?op=silu", 404, "Here it is called 'swish'"),
        ("GET", "/v1/checks?dtype=float64", 422, "'bfloat16', 'float16' or 'float32'"),
        ("GET", "/v1/checks/relu.basic?seed=1", 422, "Unknown query parameter 'seed'"),
        ("POST", "/v1/checks/relu.basic/run?requir=exact", 422, "Did you mean 'require'?"),
        ("POST", "/v1/checks/relu.basic/run?require=wrong", 422, "'exact', 'single', 'staged' or 'loose'"),
        ("POST", "/v1/checks/relu.basic/run?seed=-1", 422, "'seed'"),
        ("POST", "/v1/checks/relu.basic/run?seed=1&seed=2", 422, "given twice"),
        ("POST", "/v1/checks/relu.basic/run?backend=pytorch", 422, "Did you mean 'torch'?"),
        ("POST", "/v1/checks/relu.basic/run?backend=", 422, "Unknown backend"),
        ("POST", "/v1/checks/relu.basic/run?device=cdua:0", 422, "no device id"),
        ("POST", "/v1/checks/relu.basic/verify", 422, "empty"),
        ("GET", "/v1/checks/relu.basic/run", 405, "Use POST"),
        ("GET", "/v1/device", 404, "Did you mean '/v1/devices'?"),
    ],
)
def test_a_bad_request_names_its_cause(http, method, path, status, words):
    response = http.request(method, path)
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert words in response.json()["detail"]
    assert len(response.content) < 500


def test_options_in_the_body_of_a_run_are_refused_and_not_ignored(http):
    response = http.post("/v1/checks/relu.basic/run", content='{"backend": "cupy"}')
    assert (response.status_code, "query" in response.json()["detail"]) == (422, True)
    assert http.post("/v1/checks/relu.basic/run", content="{}").status_code == 200


def test_each_format_of_bundle_says_how_to_lay_its_tensors_out(http):
    def bundle(output):
        return http.get("/v1/checks/relu.X=3x5-padded/inputs", params={"output": output}).content

    stated = http.get("/v1/checks/relu.X=3x5-padded").json()["layouts"]
    length = int.from_bytes(bundle("safetensors")[:8], "little")
    assert stated["X"]["strides"] == [16, 1]
    assert json.loads(json.loads(bundle("safetensors")[8 : 8 + length])["__metadata__"]["layouts"]) == stated
    assert json.loads(zipfile.ZipFile(io.BytesIO(bundle("npz"))).comment) == stated
    assert json.loads(bundle("json"))["X"]["layout"] == stated["X"]


def test_inputs_that_are_sent_back_are_compared(http):
    x = http.get("/v1/checks/relu.X=3x5-padded/inputs", params={"output": "json"}).json()["X"]
    out = x | {"values": np.maximum(x["values"], 0).tolist()}
    kept, spoilt = (http.post("/v1/checks/relu.X=3x5-padded/verify", json={"Out": out, "X": each}) for each in (x, out))
    assert (kept.json()["status"], spoilt.json()["reason"]) == ("passed", "X: input_overwritten")
