"""How kernels of a transformer's ops are called: in place, and with FlashAttention's flag."""

import numpy as np
import pytest

from benchmarks.transformer import STYLES
from bf16check import Client


def style_of(op):
    return next(style for style in STYLES if style.op == op).forward


def adamw_in_place(written):
    def kernel(param, grad, exp_avg, exp_avg_sq, **attrs):
        tensors = {"Param": param, "Grad": grad, "ExpAvg": exp_avg, "ExpAvgSq": exp_avg_sq}
        outputs = style_of("adamw")(tensors, attrs)
        for slot in written:
            tensors[slot][...] = outputs[f"{slot}Out"]

    return kernel


def test_an_optimiser_may_work_in_place_and_return_nothing():
    report = Client().check(
        adamw_in_place(["Param", "ExpAvg", "ExpAvgSq"]), "adamw", select="*.float32_state_step_2,*.param_step"
    )
    assert [len(result.outputs) for result in report.results] == [3, 3]


def test_a_state_that_it_never_writes_is_a_lost_update():
    [result] = Client().check(adamw_in_place(["Param", "ExpAvg"]), "adamw", select="*.step_2", raises=False).results
    assert [(finding.output, finding.cause) for finding in result.findings] == [("ExpAvgSqOut", "lost_update")]


@pytest.mark.parametrize(
    ("check", "status"), [("chunk_4_of_130", "passed"), ("causal_65", "passed"), ("wide", "skipped")]
)
def test_a_boolean_causal_means_the_bottom_right(check, status):
    def flash(q, k, v, softmax_scale=None, causal=False):
        attrs = {
            "scale": softmax_scale,
            "causal": "bottom_right" if causal is True else "none",
            "window": 0,
            "softcap": 0,
        }
        return style_of("attention")({"Q": q, "K": k, "V": v}, attrs)

    report = Client().check(flash, "attention", select=f"attention.{check}", raises=False, acknowledge=True)
    assert [result.status for result in report.results] == [status]


def test_a_mask_is_never_left_out_silently():
    def unmasked(q, k, v):
        return np.zeros_like(q)

    report = Client().check(unmasked, "attention", select="attention.sloped_bias", raises=False, acknowledge=True)
    assert [result.reason for result in report.skipped] == ["the function does not take the input Mask"]
