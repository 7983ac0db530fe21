"""A graph that makes no sense is refused with its node named, and none gives anything but a Result or that."""

import copy
import random

import numpy as np
import pytest

from bf16check import InvalidInput
from bf16check.engine.floats.formats import numpy_dtype
from bf16check.engine.graphs.cost import admit
from bf16check.engine.graphs.formulas import evaluation_of
from bf16check.engine.graphs.graph import MAX_NODES
from bf16check.engine.graphs.reading import parse_graph, read_graph
from bf16check.engine.graphs.rules import RULES
from bf16check.engine.graphs.verify import verify_graph
from bf16check.engine.verdict.policy import Policy
from tests.engine.graphs.building import LIMITS, graph_of, node, normal, verify
from tests.engine.graphs.oracles import EXAMPLES

INPUTS = {"x": normal(2, 3)}


@pytest.mark.parametrize(
    ("nodes", "complaint"),
    [
        ([node("a", "sine", "x", source="m.py:3")], r"Node 'a' \(m.py:3\): Unknown op 'sine'. Did you mean 'sin'"),
        ([node("a", "neg", "b"), node("b", "neg", "a")], "Node 'a': .*cycle"),
        ([node("a", "neg", "a")], "Node 'a': .*cycle"),
        ([node("a", "neg", "y")], "Node 'a': Its arg 'y' is no node or input"),
        ([node("x", "neg", "x")], "Node 'x': That name is taken"),
        ([node("a", "add", "x")], r"Node 'a': It takes the args \[x, y\], and has 1"),
        ([node("a", "sum", "x", axes=[2])], "Node 'a': .*not distinct axes"),
        ([node("a", "sum", "x", axis=1)], "Node 'a': Unknown attribute 'axis'. Did you mean 'axes'"),
        ([node("a", "matmul", "x", "x")], "Node 'a': The matrices"),
        ([node("a", "exp", "x", dtype="int32")], "Node 'a': exp of these args cannot give int32"),
        ([node("a", "exp", "x", dtype="float8")], "Node 'a': Field 'dtype'"),
        ([node("a", "where", "x", "x", "x")], "Node 'a': Its condition is bfloat16"),
        ([node("a", "exp", "x", dtype="float64")], "Output 'out' is float64"),
        ([node("a", "expand", "x", shape=[2**30, 2**30, 2, 3])], "Node 'a': .*larger than any tensor"),
        (
            [node("big", "expand", "x", shape=[2**24, 2, 3]), node("a", "sum", "big", axes=[0])],
            "most of all at '(big|a)'.*BF16CHECK_MAX_CASE",
        ),
        ([node(f"n{k}", "neg", "x") for k in range(MAX_NODES + 1)], "4097 nodes, and at most 4096"),
    ],
)
def test_a_bad_graph_is_refused_and_the_node_is_named(nodes, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        verify(graph_of(INPUTS, *nodes), INPUTS, INPUTS["x"])


@pytest.mark.parametrize(
    ("inputs", "complaint"),
    [
        ({}, r"'x' is missing. By the graph it must be bfloat16 \[2, 3\]"),
        ({"x": normal(3, 2)}, r"'x' is bfloat16 \[3, 2\]"),
        (INPUTS | {"z": normal(1)}, "Unknown input or output of the graph 'z'"),
    ],
)
def test_tensors_must_be_what_the_graph_says(inputs, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        verify(graph_of(INPUTS, node("a", "neg", "x")), inputs, INPUTS["x"])


DTYPES = ["bfloat16", "float16", "float32", "float64", "int8", "int64", "bool"]
NUMBERS = [0, 1, 1, 2, 2, 3, 5, -1, 17, 2**31 - 1]
JUNK = [None, True, "", "x0", "node", 0.5, float("nan"), 2**70, [], [[]], {}, {"axis": 0}, *NUMBERS]


def seed_graph(op, draw):
    example = EXAMPLES[op]
    inputs = {f"x{k}": normal(*each) if isinstance(each, tuple) else each for k, each in enumerate(example.operands)}
    first = node("node", op, *inputs, dtype=example.dtype or "bfloat16", **copy.deepcopy(example.attrs))
    follower = draw.choice([[], [node("last", "cast", "node")], [node("last", "sum", "node", axes=[0])]])
    return graph_of(inputs, first, *follower)


def places(tree):
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def mutate(graph, draw):
    """Mostly puts a value of the same kind in one place, since those get furthest."""
    listed = list(places(graph))
    numbers = [(parent, key) for parent, key in listed if type(parent[key]) is int or key == "dtype"]
    parent, key = draw.choice(numbers if numbers and draw.random() < 0.7 else listed)
    if draw.random() < 0.1:
        del parent[key]
    else:
        alike = (
            DTYPES if key == "dtype" else list(RULES) if key == "op" else NUMBERS if type(parent[key]) is int else []
        )
        parent[key] = copy.deepcopy(draw.choice(alike if alike and draw.random() < 0.9 else JUNK))


def judge_random_tensors(content, draw):
    graph = parse_graph(content)
    program = read_graph(graph)
    admit(program, {name: evaluation_of(name, steps) for name, steps in program.outputs.items()}, LIMITS)
    values = np.array(draw.choice([[0, 1, 2], [0, 1, -2.5, 100, np.inf, np.nan]]))
    generator = np.random.default_rng(draw.getrandbits(32))
    with np.errstate(invalid="ignore"):
        tensors = {
            name: np.asarray(generator.choice(values, step.shape)).astype(numpy_dtype(step.dtype))
            for name, step in (program.inputs | {name: steps[-1] for name, steps in program.outputs.items()}).items()
        }
    return verify_graph(graph, tensors, Policy(require=draw.choice(["exact", "staged", "staged", "loose"])), LIMITS)


@pytest.mark.parametrize("rounds", [2, pytest.param(30, marks=pytest.mark.extras)])
def test_a_mutated_graph_is_judged_or_refused(rounds):
    draw, judged = random.Random(rounds), 0
    for op in list(EXAMPLES) * rounds:
        graph = seed_graph(op, draw)
        for _ in range(draw.randint(1, 3)):
            mutate(graph, draw)
        try:
            judged += judge_random_tensors(graph, draw).status != "error"
        except InvalidInput:
            continue
        except Exception as error:
            error.add_note(str(graph))
            raise
    assert judged > 10 * rounds
