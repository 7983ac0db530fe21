"""With no GPU, both backends skip with the true reason. `make test` has no `cuda` extra, and `make test-all` has."""

from importlib.util import find_spec

import pytest

from bf16check.engine.backends.base import DeviceLost, Unsupported
from bf16check.engine.backends.cuda.card import Gemm, Matrices
from bf16check.engine.backends.cudnn import CudnnBackend
from bf16check.engine.backends.cupy import CupyBackend
from bf16check.engine.cases.catalog import find_check
from bf16check.engine.check import run_check
from bf16check.engine.devices.contexts import CardBusy
from bf16check.engine.devices.cuda import runtime_version
from bf16check.engine.ops import OPS
from bf16check.errors import BackendFault
from tests.engine.devices.cards import card
from tests.engine.devices.stand_ins import no_driver
from tests.released_ops import RELEASED_OPS

each_backend = pytest.mark.parametrize("backend", [CupyBackend, CudnnBackend])


def test_cupy_has_every_released_op():
    assert RELEASED_OPS <= set(CupyBackend().ops) <= set(OPS)


@no_driver
@each_backend
@pytest.mark.skipif(find_spec("cupy") is not None, reason="The cuda extra is installed.")
def test_the_skip_without_the_extra(backend):
    result = run_check(find_check("softmax.basic"), backend())
    assert (result.status, result.backend, result.grade) == ("skipped", backend.name, None)
    assert result.reason.startswith("No NVIDIA driver is installed")
    assert "Not installed: CuPy" in result.reason


@no_driver
@each_backend
@pytest.mark.extras
def test_the_skip_with_the_extra(backend):
    result = run_check(find_check("softmax.basic"), backend())
    assert (result.status, result.backend, result.grade) == ("skipped", backend.name, None)
    assert result.reason.startswith("No NVIDIA driver is installed")
    assert result.reason.endswith("No such file or directory).")
    assert f"NVRTC {runtime_version()}" in backend().probe().version


@no_driver
@each_backend
def test_nothing_falls_back_to_the_cpu(backend):
    with pytest.raises(Unsupported, match="No NVIDIA driver"):
        backend().run(find_check("softmax.basic").case(), "cpu")


@no_driver
@pytest.mark.extras
def test_a_context_that_cannot_synchronise_is_a_lost_device():
    from bf16check.engine.backends.cuda.cupy_card import require_live_context

    with pytest.raises(DeviceLost, match="The CUDA context on cuda:1 is dead: cudaError"):
        require_live_context("cuda:1")


@no_driver
@pytest.mark.extras
def test_the_product_fits_the_signature_of_cupys_cublas_binding():
    """The binding converts every argument, and stops when it asks the driver for a stream. Nothing is computed."""
    import cupy

    from bf16check.engine.backends.cuda.cupy_card import gemm_step

    matrices = Matrices(2**40, "bfloat16", 2, 2**33)
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match="InsufficientDriver"):
        gemm_step(0, Gemm(2, 2, 2, 1.0, matrices, matrices, matrices, 3))()


@no_driver
@pytest.mark.extras
@pytest.mark.parametrize(
    ("library", "status", "raised", "words"),
    [
        ("runtime", 2, CardBusy, "cuda:0 has too little free memory"),
        ("cublas", 3, CardBusy, "CUBLAS_STATUS_ALLOC_FAILED"),
        ("cublas", 1, BackendFault, "failed on cuda:0: CUBLAS_STATUS_NOT_INITIALIZED"),
    ],
)
def test_a_failed_call_in_a_live_context_costs_no_worker(monkeypatch, library, status, raised, words):
    """The errors are CuPy's own. Stand-ins raise them, and say that the context lives."""
    import cupy

    from bf16check.engine.backends.cuda import backend, cupy_card

    def fail(_):
        raise {"runtime": cupy.cuda.runtime.CUDARuntimeError, "cublas": cupy.cuda.cublas.CUBLASError}[library](status)

    monkeypatch.setattr(backend, "probe_cuda", lambda: (None, [card("9.0")]))
    monkeypatch.setattr(backend, "use_card", lambda _: None)
    monkeypatch.setattr(cupy_card, "require_live_context", lambda _: None)
    monkeypatch.setattr(cupy_card, "CupyCard", fail)
    with pytest.raises(raised, match=words):
        CupyBackend().run(find_check("softmax.basic").case(), "cuda:0")
