"""Parts of the catalog that a test can afford. `standard` as a whole takes minutes, so benchmarks/suites.py runs it."""

from random import Random

from bf16check.engine.cases.catalog import checks_of, select_checks
from bf16check.engine.ops import OPS

NARROW_OPS = ("narrow_cast", "quantize", "dequantize", "scaled_matmul")


def written_checks(op=None, suite=None, dtype=None, direction=None):
    """Gives the checks of the ops' own recipes, without those that are generated from their spaces."""
    return [
        check
        for name in ([op] if op else OPS)
        for check in checks_of(OPS[name])
        if suite in (None, *check.suites) and dtype in (None, check.dtype) and direction in (None, check.direction)
    ]


def generated_checks(op, dtype=None, direction=None):
    return [check for check in select_checks(op, "standard", dtype, direction) if check.is_generated]


def size_of(check):
    return sum(spec.size for spec in (*check.signature.inputs.values(), *check.signature.outputs.values()))


def some_generated_checks(op, count, dtype=None, most_elements=2**17):
    """Gives a seeded sample of the small ones."""
    checks = generated_checks(op, dtype)
    Random(op).shuffle(checks)
    small = (check for check in checks if size_of(check) <= most_elements)
    return [check for check, _ in zip(small, range(count), strict=False)]
