"""Judges the draws that dropout makes. They have no one right result, but only two values and a known share of ones."""

import math

from ...engine.verdict.policy import Policy
from ...engine.verdict.result import Result
from ...tracing.aten import short_name
from ...tracing.memory import dtype_of
from .calls import OpCall, is_dense

_FALSE_ALARMS = 1e-12
"""The chance that one call of a correct kernel fails."""


def is_bernoulli(call: OpCall) -> bool:
    is_one_chance = short_name(call.op).removesuffix("_") == "bernoulli" and isinstance(call.arguments.get("p"), float)
    return is_one_chance and call.op.namespace == "aten" and is_dense(call.results[0])


def judge_bernoulli(call: OpCall, policy: Policy) -> Result:
    drawn, chance = call.results[0], call.arguments["p"]
    size, ones, zeros = drawn.numel(), int((drawn == 1).sum()), int((drawn == 0).sum())
    # Bernstein's inequality.
    exponent = math.log(2 / _FALSE_ALARMS)
    reach = math.sqrt(2 * size * chance * (1 - chance) * exponent) + 2 * exponent / 3
    reason = None
    if ones + zeros < size:
        reason = f"{size - ones - zeros} of {size} draws are neither 0 nor 1"
    elif abs(ones - size * chance) > reach:
        reason = f"{ones} of {size} draws are 1, and chance allows {size * chance:.0f} ± {reach:.0f}"
    return Result.of(str(call.op), dtype_of(drawn), policy, "failed" if reason else "passed", reason)
