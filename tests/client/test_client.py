import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from bf16check import Bf16CheckError, Client, InvalidInput, NotFound, Result
from tests.servers import free_port


def softmax(x, axis=-1):
    wide = x.astype(np.float32)
    terms = np.exp(wide - wide.max(axis, keepdims=True))
    return (terms / terms.sum(axis, keepdims=True)).astype(x.dtype)


def test_the_default_accumulator_is_not_sent_as_an_earlier_server_would_refuse_it(server, caplog):
    caplog.set_level("INFO", "httpx")
    with Client(server.url) as client:
        client.run("relu.basic")
        client.run("relu.basic", accumulator="short")
    assert ["accumulator" in request for request in caplog.messages] == [False, True]


def test_the_single_steps(client):
    x = client.inputs("softmax.basic", seed=2)["X"]
    assert (x.dtype, x.flags.writeable) == (ml_dtypes.bfloat16, True)
    verified, ran = client.verify("softmax.basic", {"Out": softmax(x)}, seed=2), client.run("softmax.basic", seed=2)
    assert (verified.status, verified.outputs) == ("passed", ran.outputs)
    assert (
        client.verify_op("softmax", {"X": x}, {"Out": softmax(x, 0)}, {"axis": np.int64(0)}, require="single").status
        == "passed"
    )
    failed = client.verify_op("softmax", {"X": x}, {"Out": np.full_like(x, np.nan)})
    assert np.isnan(failed.outputs[0].worst[0].got)


def test_refusals_are_the_same_exceptions_everywhere(client):
    with pytest.raises(NotFound, match=r"Did you mean 'softmax\.basic'"):
        client.run("softmax.basik")
    with pytest.raises(InvalidInput, match="Did you mean 'require'"):
        client.run("softmax.basic", requires="exact")
    with pytest.raises(InvalidInput, match="no device id"):
        client.run("softmax.basic", device="cdua")
    with pytest.raises(InvalidInput, match="'seed'"):
        client.inputs("softmax.basic", -1)
    with pytest.raises(InvalidInput, match="in a dict by slot"):
        client.verify("softmax.basic", np.zeros(3))
    with pytest.raises(InvalidInput, match="'forward' or 'grad'"):
        client.check(softmax, "softmax", direction="backward")
    with pytest.raises(InvalidInput, match="must be bfloat16"):
        client.verify("softmax.basic", {"Out": np.zeros(3)})


def test_a_name_or_a_slot_that_is_no_string_is_refused(client):
    check, x = client.checks("relu")[0], np.ones(3, np.float32)
    for call in (client.inputs, client.run, lambda name: client.verify(name, {"Out": x})):
        with pytest.raises(InvalidInput, match="by its name"):
            call(check)
    with pytest.raises(InvalidInput, match="by its name"):
        client.verify_op(np.abs, {"X": x}, {"Out": x})
    with pytest.raises(InvalidInput, match="by its name"):
        client.check(np.abs, None)
    with pytest.raises(InvalidInput, match="Attributes go in a dict"):
        client.verify_op("relu", {"X": x}, {"Out": x}, attrs=[1])
    with pytest.raises(InvalidInput, match="a key here is int"):
        client.verify_op("relu", {0: x}, {"Out": x})
    assert "a key here is int" in client.check(lambda x: {0: x}, "relu", suite="smoke", raises=False).failures[0].reason


def test_byte_order_changes_no_verdict(client):
    def verdict(order, out):
        inputs = {"X": np.array([1e-40, 2], f"{order}f4"), "Y": np.array([1e30, 1], f"{order}f4")}
        return client.verify_op("elementwise_mul", inputs, {"Out": np.array(out, f"{order}f4")})

    flushed, swapped = [0, 2], np.array([0, 2], np.float32).byteswap()
    for out, status in ((flushed, "passed"), (swapped, "failed")):
        little, big = verdict("<", out), verdict(">", out)
        assert (big.status, big) == (status, little)


def test_a_server_that_is_down_is_a_clear_error():
    with Client(f"127.0.0.1:{free_port()}") as client, pytest.raises(Bf16CheckError, match="Cannot talk to"):
        client.checks()


def test_the_client_needs_neither_the_web_stack_nor_pytorch():
    code = (
        "import sys; from bf16check import Client; Client(); print({'fastapi', 'torch', 'service'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_name_stays_one_segment_of_the_route(client):
    for name in ("..", "relu.basic/", "a b#c", ""):
        with pytest.raises(NotFound):
            client.inputs(name)


def test_an_attribute_that_is_no_value_is_refused(client):
    x = np.ones(3, np.float32)
    with pytest.raises(InvalidInput, match="ttribute"):
        client.verify_op("softmax", {"X": x}, {"Out": x}, {"axis": object()})


def test_run_gives_what_the_route_gives(client, http):
    for options in ({"seed": 3, "repeat": 2}, {"require": "exact"}, {"device": "cuda:99"}):
        result = client.run("softmax.basic.float32", **options)
        routed = Result(**http.post("/v1/checks/softmax.basic.float32/run", params=options).json())
        varying = {"reproduce", "kernel_seconds"}
        assert result.model_dump(exclude=varying) == routed.model_dump(exclude=varying)
        assert f"seed={result.seed}" in result.reproduce
    assert (result.status, result.device) == ("skipped", "cuda:99")
    with pytest.raises(InvalidInput, match="Did you mean 'numpy'"):
        client.run("softmax.basic", "nunpy")


def test_devices(client, http):
    inventory, routed = client.devices(), http.get("/v1/devices").json()
    assert (inventory.host, inventory.devices[0].model_dump()) == (routed["host"], routed["devices"][0])


def test_a_value_that_its_narrow_format_lacks_is_refused(http):
    answer = http.post("/v1/ops/narrow_cast/verify?attr.out_dtype=e2m1", json={"X": [1, 500], "Out": [1, 500]})
    assert (answer.status_code, "Out: 500 is no value of float4_e2m1fn" in answer.text) == (422, True)
