"""The numbers that are passed to CUDA, cuBLAS and cuDNN or read from them, held against their own headers."""

import subprocess
from pathlib import Path

import pytest

from bf16check.doctor import driver as driver_step
from bf16check.engine.backends.cudnn import descriptors, refusals
from bf16check.engine.devices import driver
from tests.engine.backends.cuda.builds import include_flags


@pytest.mark.extras
def test_constants_match_the_headers():
    from bf16check.engine.backends.cuda import cupy_card
    from bf16check.engine.devices.cudnn import load_cudnn
    from bf16check.engine.devices.libraries import library_path

    constants = {
        "CUDA_ERROR_OUT_OF_MEMORY": driver.OUT_OF_MEMORY,
        "CUDA_ERROR_DEVICE_UNAVAILABLE": driver.DEVICE_UNAVAILABLE,
        "CUDA_ERROR_NO_DEVICE": driver.NO_DEVICE,
        "CUDA_ERROR_STUB_LIBRARY": driver_step.STUB_LIBRARY,
        "CUDA_ERROR_SYSTEM_NOT_READY": driver_step.SYSTEM_NOT_READY,
        "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": driver_step.DRIVER_MISMATCH,
        "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE": driver_step.COMPAT_NOT_SUPPORTED,
        "(CUDNN_SEV_ERROR_EN | CUDNN_SEV_WARNING_EN)": refusals.ERRORS_AND_WARNINGS,
        **{f"{name} / 1000": 3 for name in refusals.INSTALLATION_FAULTS},
        "CUDA_R_32F": cupy_card.DATA_TYPES["float32"],
        "CUDA_R_16F": cupy_card.DATA_TYPES["float16"],
        "CUDA_R_16BF": cupy_card.DATA_TYPES["bfloat16"],
        "CUBLAS_OP_T": int(True),
        "CUBLAS_COMPUTE_32F": cupy_card.COMPUTE_32F,
        "CUBLAS_GEMM_DEFAULT": cupy_card.DEFAULT_ALGORITHM,
        "CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION": cupy_card.DISALLOW_REDUCED_PRECISION_REDUCTION,
        "CUDNN_DATA_FLOAT": descriptors.DATA_TYPES["float32"],
        "CUDNN_DATA_HALF": descriptors.DATA_TYPES["float16"],
        "CUDNN_DATA_BFLOAT16": descriptors.DATA_TYPES["bfloat16"],
        "CUDNN_SOFTMAX_MODE_CHANNEL": descriptors.SOFTMAX_MODE_CHANNEL,
        "CUDNN_BATCHNORM_SPATIAL": descriptors.BATCHNORM_SPATIAL,
        "CUDNN_PROPAGATE_NAN": descriptors.PROPAGATE_NAN,
        **{f"CUDNN_TENSOR_{name}": value for name, value in descriptors.TENSOR_FORMATS.items()},
        **{each.name: each.value for each in (*descriptors.SoftmaxAlgorithm, *descriptors.PoolingMode)},
    }
    lines = ["#include <cuda.h>", "#include <cublas_v2.h>", "#include <cudnn.h>"]
    lines += [f"static_assert({name} == {value});" for name, value in constants.items()]
    cudnn_headers = Path(library_path(load_cudnn(), "cudnnGetVersion")).parents[1] / "include"
    command = ["g++", "-fsyntax-only", "-w", *include_flags(), f"-I{cudnn_headers}", "-x", "c++", "-"]
    compiled = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    assert compiled.returncode == 0, compiled.stderr
