import numpy as np
from ml_dtypes import bfloat16

from bf16check.engine.cases.cost import Limits
from bf16check.engine.graphs.reading import parse_graph
from bf16check.engine.graphs.verify import verify_graph
from bf16check.engine.verdict.policy import Policy

LIMITS = Limits(case_bytes=2**28, case_flops=1e10)


def node(name, op, *args, dtype="bfloat16", source=None, **attrs):
    return {"name": name, "op": op, "args": list(args), "attrs": attrs, "dtype": dtype, "source": source}


def graph_of(inputs, *nodes):
    """The last node is the output `out`."""
    listed = [{"name": name, "dtype": each.dtype.name, "shape": list(each.shape)} for name, each in inputs.items()]
    return {"inputs": listed, "nodes": list(nodes), "outputs": {"out": nodes[-1]["name"]}}


def verify(graph, inputs, out, **policy):
    return verify_graph(parse_graph(graph), {**inputs, "out": out}, Policy(**policy), LIMITS)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(bfloat16)


def rms_norm_graph(inputs):
    return graph_of(
        inputs,
        node("squares", "mul", "x", "x", dtype="float32", source="model.py:40"),
        node("mean", "mean", "squares", axes=[1], dtype="float32", source="model.py:41"),
        node("epsilon", "constant", value=1e-6, dtype="float32", source="model.py:42"),
        node("shifted", "add", "mean", "epsilon", dtype="float32", source="model.py:42"),
        node("factor", "rsqrt", "shifted", dtype="float32", source="model.py:42"),
        node("normalised", "mul", "x", "factor", source="model.py:43"),
        node("weighted", "mul", "normalised", "weight", source="model.py:44"),
    )
