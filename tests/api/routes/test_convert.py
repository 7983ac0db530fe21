import json

import numpy as np
import pytest

from bf16check.conversion.responses import ConvertedArray
from tests.conversion.files import checkpoint, converted, loaded, npy, npz

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
MODES = ["nearest_even", "toward_zero", "nearest_away", "stochastic"]


def test_the_response_has_values_bits_and_a_report(http):
    assert http.get("/v1/convert?values=0.33333,1,-0").json() == {
        "dtype": "bfloat16",
        "shape": [3],
        "values": [0.333984375, 1.0, -0.0],
        "bits": [16043, 16256, 32768],
        "hex": ["0x3eab", "0x3f80", "0x8000"],
        "warnings": [],
        "report": {
            "elements": 3,
            "inexact": 1,
            "overflowed": 0,
            "underflowed": 0,
            "nan": 0,
            "max_abs_error": 0.333984375 - 0.33333,
            "max_rel_error": (0.333984375 - 0.33333) / 0.33333,
        },
    }


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("values=1,0.5,0.33333,0,-0,65536", "0x3f80 0x3f00 0x3eab 0x0000 0x8000 0x4780"),
        ("values=1e+38,1E+2,+1", "0x7e96 0x42c8 0x3f80"),
        ("values=0x1p+1,0x1.8p-1", "0x4000 0x3f40"),
        ("values=[[1,2],[NaN,-inf]]", "0x3f80 0x4000 0x7fc0 0xff80"),
        ("bits=0x3eab,32640&to=FP32", "0x3eab0000 0x7f800000"),
        ("bits=0x3c00&from=float16&to=float64", "0x3ff0000000000000"),
        ("values=257&rounding=nearest_away", "0x4381"),
        ("values=3.14&rounding=toward_zero", "0x4048"),
        (f"values={1 + 2**-8 + 2**-30}&from=float32", "0x3f80"),
        (f"values={2**60 + 2**52 + 1}", "0x5d81"),
        pytest.param("values=3.14", "0x4049", id="truncating cast"),
        pytest.param(f"values={1 + 2**-8 + 2**-30}", "0x3f81", id="double rounding"),
        pytest.param("values=259&from=int32", "0x4382", id="truncating integer cast"),
        pytest.param(f"values={2**-127}", "0x0040", id="flush to zero"),
        pytest.param("values=65505&to=float16", "0x7bff", id="early overflow"),
        *(pytest.param(f"bits=0x7f800001&from=float32&rounding={m}", "0x7fc0", id=f"NaN lost, {m}") for m in MODES),
    ],
)
def test_a_query_gives_its_bits(http, query, expected):
    assert http.get(f"/v1/convert?{query}").json()["hex"] == expected.split()


def test_bits_are_not_taken_for_values(http):
    response = http.post("/v1/convert", content=npy(np.uint16([16256])))
    assert (response.status_code, "from=bfloat16 for bits" in response.json()["detail"]) == (422, True)


@pytest.mark.parametrize("rounding", MODES)
def test_the_quick_path_a_shaped_query_and_a_body_respond_alike(http, rounding):
    values, options = "0.1,-7e-9,1e39,3,0.7,0.9", f"to=float16&rounding={rounding}&seed=3"
    quick = http.get(f"/v1/convert?values={values}&{options}").content
    assert http.get(f"/v1/convert?values={values}&{options}&shape=6").content == quick
    assert http.post(f"/v1/convert?{options}", content=f"[{values}]").content == quick


def test_all_patterns_survive_a_round_trip_through_json(http):
    patterns = list(range(2**16))
    wide = http.post("/v1/convert?to=float32", json={"bits": patterns}).json()
    back = http.post("/v1/convert", json={"dtype": "float32", "bits": wide["bits"]}).json()
    assert back["bits"] == patterns
    assert (back["report"]["inexact"], back["report"]["nan"]) == (0, 254)


@pytest.mark.parametrize("headers", [{}, FORM, {"Content-Type": "application/json"}, {"Content-Type": "text/plain"}])
def test_json_needs_no_content_type_and_the_response_is_strict(http, headers):
    response = http.post("/v1/convert?shape=3,1", content='{"values": [NaN, "-inf", 1e39]}', headers=headers)
    converted = json.loads(response.text, parse_constant=pytest.fail)
    assert (converted["values"], converted["shape"], converted["warnings"]) == (
        ["NaN", "-Infinity", "Infinity"],
        [3, 1],
        [],
    )
    assert ConvertedArray.model_validate(converted).report.overflowed == 1


@pytest.mark.parametrize(("body", "is_warned"), [("123", True), ("1,23,4", True), ("1,2\n", False), ("[1]", False)])
def test_a_body_that_curl_may_have_stripped_gets_a_warning(http, body, is_warned):
    warnings = http.post("/v1/convert", content=body, headers=FORM).json()["warnings"]
    assert any("--data-binary" in warning for warning in warnings) == is_warned


def test_a_refusal_also_names_data_binary(http):
    assert "--data-binary" in http.post("/v1/convert", content="1.52.5", headers=FORM).json()["detail"]


@pytest.mark.parametrize(
    ("query", "body", "cause"),
    [
        ("", None, "exactly one of 'values' and 'bits'"),
        ("values=1&bits=1", None, "exactly one"),
        ("values=", None, "empty"),
        ("values=1,x", None, "'x' is no number"),
        ("bits=1.5", None, "no bit pattern"),
        ("values=1&roundin=stochastic", None, "Did you mean 'rounding'"),
        ("values=1&to=int8", None, "'bfloat16'"),
        ("values=1&shape=-1", None, "such as 2,3"),
        ("values=1&seed=-1", None, "'seed'"),
        ("values=1&format=npy", None, "is for a file"),
        ("values=1", "[1]", "Unknown query parameter 'values'"),
        ("", "", "empty"),
        ("", "[[1, 2], [3]]", "ragged"),
        ("", "[" * 3000, "nested too deeply"),
        ("", '{"dtype": "float8", "values": [1]}', "Unknown dtype"),
        ("", '{"dtype": "bool", "values": [true]}', "Only integers and floats"),
        ("", '["\\ud800"]', "no number"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_bad_input_is_a_problem_that_names_the_cause(http, query, body, cause):
    response = http.request("GET" if body is None else "POST", f"/v1/convert?{query}", content=body)
    assert (response.status_code, response.headers["content-type"]) == (422, "application/problem+json")
    assert cause in response.json()["detail"]


VALUES = np.linspace(-3, 3, 12, dtype=np.float32).reshape(3, 4)


@pytest.mark.parametrize("output", [None, "json", "text", "npy", "npz", "safetensors", "raw", "report"])
@pytest.mark.parametrize(
    "body", [npy(VALUES.T), npz(w=VALUES), checkpoint(w=VALUES), b"a;b\n1,5;2\n"], ids=["npy", "npz", "st", "text"]
)
def test_every_output_is_sent_whole_with_a_documented_media_type(http, body, output):
    response = http.post("/v1/convert", content=body, params={"output": output} if output else {})
    expected, warnings = converted(body, output=output)
    documented = http.get("/openapi.json").json()["paths"]["/v1/convert"]["post"]["responses"]["200"]["content"]

    assert (response.content, int(response.headers["content-length"])) == (expected, len(expected))
    assert response.headers["content-type"].partition(";")[0] in documented
    assert json.loads(response.headers.get("bf16check-warnings", "[]")) == warnings


@pytest.mark.parametrize(
    ("body", "query", "name"),
    [
        (npy(VALUES), "", "converted.bfloat16.npy"),
        (npz(w=VALUES), "to=fp16", "converted.float16.npz"),
        (b"[1]", "output=raw", "converted.bfloat16.bin"),
        (b"[1]", "", None),
    ],
    ids=["on arrival", "spooled", "from memory", "JSON"],
)
def test_a_binary_answer_has_a_file_name(http, body, query, name):
    disposition = http.post(f"/v1/convert?{query}", content=body).headers.get("content-disposition")
    assert disposition == (name and f'attachment; filename="{name}"')


def test_a_signature_outranks_the_content_type(http):
    response = http.post("/v1/convert", content=npy(np.ones(1)), headers={"Content-Type": "application/json"})
    assert loaded(response.content).tolist() == [0x3F80]


def test_a_skipped_title_stays_text_in_the_header(http):
    response = http.post("/v1/convert?output=raw", content="Größe\x1b[2J\x7f\n1\n")
    [warning] = json.loads(response.headers["bf16check-warnings"])
    assert warning == r"Skipped line 1: 'Gr\xf6\xdfe\x1b[2J\x7f'."
