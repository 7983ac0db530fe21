"""A pytest plugin that leaves out the slow tests that are each about one released op, which no new op changes."""

from tests.released_ops import RELEASED_OPS


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not _is_of_a_released_op(item)]


def _is_of_a_released_op(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    # A parameter names an op, or is a kernel of the scoreboard.
    ops = [value if name == "op" else getattr(value, "op", None) for name, value in parameters.items()]
    return any(isinstance(op, str) and op in RELEASED_OPS for op in ops)
