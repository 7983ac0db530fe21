"""Which cards the `torch` backend lists, and a full one. Stand-ins answer for the CUDA side of the real PyTorch."""

import pytest

from bf16check.engine.backends.torch import TorchBackend, backend
from bf16check.engine.backends.torch.cards import has_code_for
from bf16check.engine.cases.catalog import find_check
from bf16check.engine.check import run_check
from bf16check.engine.devices.contexts import CardBusy

CUDA_13_BUILD = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


@pytest.mark.parametrize(
    ("capability", "built_for", "fits"),
    [
        ((7, 0), CUDA_13_BUILD, False),
        ((8, 9), CUDA_13_BUILD, True),
        ((10, 3), CUDA_13_BUILD, True),
        ((13, 0), CUDA_13_BUILD, False),
        ((13, 0), ["compute_120"], True),
        ((10, 3), ["sm_100a"], False),
        ((10, 3), ["compute_100f"], True),
        ((12, 0), ["compute_100f"], False),
    ],
)
def test_which_cards_a_build_has_code_for(capability, built_for, fits):
    assert has_code_for(capability, built_for) == fits


@pytest.fixture
def torch_with_two_cards(monkeypatch):
    import torch

    stand_ins = {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "get_arch_list": lambda: CUDA_13_BUILD,
        "get_device_capability": [(7, 0), (9, 0)].__getitem__,
        "get_device_name": ["Old card", "New card"].__getitem__,
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    return torch


@pytest.mark.extras
def test_a_card_that_the_build_has_no_code_for_is_a_skip(torch_with_two_cards):
    assert TorchBackend().probe().devices == ["cpu", "cuda:1"]
    result = run_check(find_check("relu.basic"), TorchBackend(), "cuda:0")
    assert result.status == "skipped"
    assert result.reason.endswith("sm_120, and cuda:0 (Old card) has compute capability 7.0.")


@pytest.mark.extras
def test_a_full_card_is_busy_and_not_lost(torch_with_two_cards, monkeypatch):
    opened = []
    monkeypatch.setattr(backend, "use_card", opened.append)
    with (
        pytest.raises(CardBusy, match=r"cuda:1 has too little free memory \(CUDA out of memory. Tried 2 MiB\)"),
        TorchBackend().session(find_check("relu.basic").case(), "cuda:1"),
    ):
        raise torch_with_two_cards.OutOfMemoryError("CUDA out of memory. Tried 2 MiB. GPU 1 has a total capacity.")
    assert opened == [1]
