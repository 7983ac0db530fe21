"""A graph travels in the bundle of its tensors, under the name `graph`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...errors import InvalidInput, TooLarge
from ..floats.formats import Array
from ..tensors.json import parse_json
from .graph import GRAPH, MAX_GRAPH_BYTES, Graph
from .reading import parse_graph

_WHERE_IT_GOES = (
    f"`{GRAPH}` holds the graph: in JSON as an object, and otherwise as a uint8 tensor of that JSON's bytes."
)


def with_graph(graph: Graph, tensors: Mapping[str, Array]) -> dict[str, Array]:
    """Gives the tensors of a binary bundle."""
    return {**tensors, GRAPH: np.frombuffer(graph.model_dump_json(exclude_defaults=True).encode(), np.uint8)}


def split_graph_bundle(content: Mapping[str, Any]) -> tuple[Graph, dict[str, Any]]:
    """Takes what a bundle holds by slot, and gives its graph and its tensors."""
    graph = content.get(GRAPH)
    if isinstance(graph, np.ndarray) and graph.dtype == np.uint8:
        if graph.size > MAX_GRAPH_BYTES:
            raise TooLarge(f"The graph's JSON is larger than {MAX_GRAPH_BYTES} bytes.")
        graph = parse_json(graph.tobytes())
    if not isinstance(graph, dict):
        raise InvalidInput(f"The bundle has no graph. {_WHERE_IT_GOES}")
    return parse_graph(graph), {slot: tensor for slot, tensor in content.items() if slot != GRAPH}
