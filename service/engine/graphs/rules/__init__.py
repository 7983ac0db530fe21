"""The fixed table of a graph's ops. An op that is not here is refused by name."""

from . import decisions, indexing, moves, narrow, pointwise, pooling, products, reductions, transformer
from .base import Rule

RULES: dict[str, Rule] = {
    rule.name: rule
    for module in (pointwise, decisions, moves, indexing, reductions, products, pooling, transformer, narrow)
    for rule in module.RULES
}
