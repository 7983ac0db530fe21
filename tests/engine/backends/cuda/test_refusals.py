"""Reading what cuDNN says when it gives no plan. These are samples, and test_cudnn_engines.py has the real library."""

import pytest

from bf16check.engine.backends.cudnn.refusals import breakages, causes

FINALIZE = "CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR: cudnnFinalize Descriptor Failed cudnn_status: CUDNN_STATUS_{}"
TRACE = '{{"engineId":3}}\nWarning: CUDNN_STATUS_{}; Reason: (CUDNN_STATUS_NOT_INITIALIZED == status)\n'
CALL = "detail::finalize(engine.get_ptr()) failed with message: , and code: CUDNN_STATUS_{}"
each_form = pytest.mark.parametrize("form", [FINALIZE, TRACE, CALL], ids=["plan", "trace", "call"])


@each_form
def test_a_fault_of_the_installation_or_of_memory_is_a_breakage(form):
    for status in (
        "SUBLIBRARY_VERSION_MISMATCH",
        "SUBLIBRARY_LOADING_FAILED",
        "NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE",
        "NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER",
        "INTERNAL_ERROR_COMPILATION_FAILED",
        "INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
    ):
        assert breakages([form.format("NOT_SUPPORTED"), form.format(status)]).startswith(f"CUDNN_STATUS_{status} (")


@each_form
def test_a_refusal_is_none(form):
    statuses = "NOT_SUPPORTED", "NOT_SUPPORTED_SHAPE", "NOT_SUPPORTED_ARCH_MISMATCH"
    assert breakages([form.format(status) for status in statuses]) is None


def test_bad_parameters_are_a_breakage_only_as_the_status_of_a_call():
    assert breakages([TRACE.format("BAD_PARAM")]) is None
    assert "BAD_PARAM" in breakages([FINALIZE.format("BAD_PARAM")])


def test_barred_plans_are_called_inexact():
    assert causes(["Deselecting execution plan"] * 3) == "a plan is inexact"
