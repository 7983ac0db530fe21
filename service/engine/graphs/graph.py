"""A graph as it travels: inputs, nodes and outputs. `reading.py` checks that they fit together."""

from typing import Annotated, Any, Literal

from pydantic import Field

from ...models import RequestModel
from ..names import FloatNames

GRAPH = "graph"
"""The `op` of a graph's Result, and the slot of a bundle that holds the graph."""
MAX_NODES = 4096
MAX_INPUTS = 1024
MAX_OUTPUTS = 256
MAX_GRAPH_BYTES = 2**22

Dtype = Literal[FloatNames, "int8", "uint8", "int16", "int32", "int64", "bool"]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.@-]{1,200}$")]
Length = Annotated[int, Field(ge=0, lt=2**31, strict=True)]
Lengths = Annotated[tuple[Length, ...], Field(max_length=16)]


class Input(RequestModel):
    name: Name
    dtype: Dtype
    shape: Lengths


class Node(RequestModel):
    name: Name
    op: str = Field(max_length=200)
    args: tuple[Name, ...] = Field((), max_length=MAX_INPUTS, description="Inputs, or nodes that are listed earlier.")
    attrs: dict[str, Any] = Field({})
    dtype: Dtype = Field(description="What a `staged` kernel may round this node's value to.")
    source: str | None = Field(None, pattern=r"^[^\x00-\x1f\x7f]{1,200}$", description="Such as `model.py:41`.")


class Graph(RequestModel):
    inputs: tuple[Input, ...] = Field(max_length=MAX_INPUTS)
    nodes: tuple[Node, ...] = Field(max_length=MAX_NODES)
    outputs: dict[Name, Name] = Field(min_length=1, max_length=MAX_OUTPUTS, description="By name, a node or an input.")
