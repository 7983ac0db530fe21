"""Checkpoints as compressed-tensors and transformers write and load them."""

from types import SimpleNamespace

import pytest

from bf16check.client.converting import convert_folder
from bf16check.conversion.options import BLOCK_FORMATS
from tests.conversion.files import converted

pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore")]


def dequantised(tensors, to="bfloat16"):
    from safetensors.torch import load, save

    return load(converted(save({name: each.contiguous() for name, each in tensors.items()}), to=to)[0])


def weight_of(*shape):
    import torch

    generator = torch.Generator().manual_seed(0)
    return (torch.randn(shape, generator=generator) * torch.rand((*shape[:-1], 1), generator=generator)).bfloat16()


def _amax_by_block(weight, args):
    import torch

    (rows, columns), sizes = weight.shape, weight.abs()
    height, width = args.block_structure or (rows if args.strategy == "tensor" else 1, args.group_size or columns)
    amax = torch.nn.functional.max_pool2d(sizes[None], (height, width), ceil_mode=True)[0]
    return amax.reshape(1) if args.strategy == "tensor" else amax


@pytest.mark.parametrize("preset", ["FP8", "FP8_DYNAMIC", "FP8_BLOCK", "MXFP8A16", "MXFP4A16", "NVFP4A16"])
def test_what_compressed_tensors_writes_dequantises_to_its_own_values(preset):
    import torch
    from compressed_tensors.compressors import compress_module, decompress_module
    from compressed_tensors.quantization import initialize_module_for_quantization, preset_name_to_scheme
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    layer, scheme = (
        torch.nn.Linear(320, 200, bias=False, dtype=torch.bfloat16),
        preset_name_to_scheme(preset, ["Linear"]),
    )
    layer.weight.data = weight_of(200, 320)
    layer.quantization_scheme = scheme
    initialize_module_for_quantization(layer, scheme)
    amax, outer = _amax_by_block(layer.weight.data, scheme.weights), None
    if preset.startswith("NVFP4"):
        layer.weight_global_scale.data = outer = generate_gparam(-amax.max(), amax.max())
    layer.weight_scale.data, _ = calculate_qparams(-amax, amax, scheme.weights, outer)
    compress_module(layer)
    ours = dequantised({f"layer.{name}": each for name, each in layer.state_dict().items()})
    decompress_module(layer)
    assert list(ours) == ["layer.weight"]
    assert torch.equal(ours["layer.weight"], layer.weight)
    assert (layer.weight - weight_of(200, 320)).norm() < 0.2 * layer.weight.norm()


@pytest.mark.parametrize("scale_format", ["float", "ue8m0"])
@pytest.mark.parametrize("shape", [(256, 384), (3, 128, 256)], ids=["matrix", "experts"])
def test_the_fp8_that_transformers_writes_dequantises_to_its_own_values(scale_format, shape):
    import torch
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize

    quantizer = SimpleNamespace(
        quantization_config=SimpleNamespace(weight_block_size=(128, 128), scale_fmt=scale_format)
    )
    tensors = Fp8Quantize(quantizer).convert({"layer.weight": weight_of(*shape)})
    for dtype in ("bfloat16", "float32"):
        theirs = Fp8Dequantize(quantizer)._dequantize_one(*tensors.values(), getattr(torch, dtype))
        assert torch.equal(dequantised(tensors, dtype)["layer.weight"], theirs)


def test_the_experts_of_gpt_oss_dequantise_to_the_values_of_transformers():
    import torch
    from torchao.prototype.mx_formats.mx_tensor import to_mx
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    scales, data = to_mx(weight_of(3, 10, 96), torch.float4_e2m1fn_x2, 32)
    blocks, scales = data.view(torch.uint8).reshape(3, 10, 3, 16), scales.view(torch.uint8)
    ours = dequantised({"experts.down_proj_blocks": blocks, "experts.down_proj_scales": scales})
    assert torch.equal(ours["experts.down_proj"], convert_moe_packed_tensors(blocks, scales))


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 1, "num_attention_heads": 2}
    model, folder = LlamaForCausalLM(LlamaConfig(vocab_size=64, **sizes)).bfloat16(), tmp_path_factory.mktemp("llama")
    model.save_pretrained(folder, max_shard_size="100KB")
    assert (folder / "model.safetensors.index.json").exists()
    return folder


def logits_of(folder):
    import torch
    from transformers import AutoModelForCausalLM

    model, info = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(info.values())
    with torch.no_grad():
        return model(torch.arange(16)[None]).logits


def test_transformers_loads_a_folder_in_float16(llama, tmp_path):
    convert_folder(llama, tmp_path / "out", {"to": "float16"})
    logits, original = logits_of(tmp_path / "out"), logits_of(llama)
    assert str(logits.dtype) == "torch.float16"
    assert (logits.float() - original).norm() < 0.02 * original.norm()


@pytest.mark.parametrize("target", BLOCK_FORMATS)
def test_transformers_loads_a_quantised_folder_as_what_it_dequantises_to(llama, tmp_path, target):
    convert_folder(llama, tmp_path / "quantised", {"to": target})
    convert_folder(tmp_path / "quantised", tmp_path / "back", {})
    quantised, back, original = map(logits_of, (tmp_path / "quantised", tmp_path / "back", llama))
    # It may round the scales to the model's dtype as it loads them.
    assert (quantised - back).norm() < 0.3 * (back - original).norm()
