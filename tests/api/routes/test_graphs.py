import io
import json

import numpy as np
import pytest

from bf16check import Client, InvalidInput
from tests.engine.graphs.building import graph_of, node, normal

INPUTS = {"x": normal(3, 4)}
GRAPH = graph_of(INPUTS, node("twice", "add", "x", "x"))
TENSORS = INPUTS | {"out": INPUTS["x"] + INPUTS["x"]}


def test_the_client_gets_the_same_verdict_and_the_same_refusal_here_and_from_a_server(server):
    results = []
    for url in (None, server.url):
        with Client(url) as client:
            results.append(client.verify_graph(GRAPH, TENSORS, require="exact").model_dump(exclude={"reproduce"}))
            with pytest.raises(InvalidInput, match=r"Node 'loop': .*cycle"):
                client.verify_graph(graph_of(INPUTS, node("loop", "neg", "loop")), TENSORS)
    assert results[0] == results[1]
    assert (results[0]["op"], results[0]["status"], results[0]["grade"]) == ("graph", "passed", "exact")


def test_an_npz_holds_the_graph_as_bytes(http):
    archive, bits = io.BytesIO(), INPUTS["x"].view(np.uint16)
    np.savez(archive, graph=np.frombuffer(json.dumps(GRAPH).encode(), np.uint8), x=bits, out=bits)
    response = http.post("/v1/graphs/verify?gate=true", content=archive.getvalue())
    assert (response.status_code, response.json()["status"]) == (409, "failed")


@pytest.mark.parametrize(("body", "complaint"), [({"x": [1]}, "has no graph"), ({"graph": {"nodes": 3}}, "inputs")])
def test_a_bundle_without_a_graph_is_refused(http, body, complaint):
    response = http.post("/v1/graphs/verify", json=body)
    assert (response.status_code, complaint in response.text) == (422, True)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "bool"])
def test_json_lists_take_the_dtypes_that_the_graph_states(http, dtype):
    graph = graph_of({"x": np.zeros(2, dtype)}, node("wide", "cast", "x", dtype="float32"))
    response = http.post("/v1/graphs/verify", json={"graph": graph, "x": [0, 1], "out": [0, 1]})
    assert response.json()["status"] == "passed"
