import pytest

from bf16check.engine.devices import canonical_device_id
from bf16check.engine.devices.cpu import cpu_from_cpuinfo, cpu_from_sysctl
from bf16check.engine.devices.cudnn import version_string
from bf16check.engine.devices.requirements import is_native, unmet_by_cudnn


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gpu:0", "cuda:0"),
        (" GPU:12 ", "cuda:12"),
        ("cuda:01", "cuda:1"),
        ("cuda", "cuda:0"),
        ("CPU", "cpu"),
        ("gpu:-1", "gpu:-1"),
        ("gpu:" + "9" * 5000, "gpu:" + "9" * 5000),
    ],
    ids=lambda text: text[:10],
)
def test_device_ids(text, expected):
    assert canonical_device_id(text) == expected


@pytest.mark.parametrize(
    ("version", "expected"), [(7600, "7.6.0"), (8902, "8.9.2"), (90000, "9.0.0"), (91300, "9.13.0"), (100102, "10.1.2")]
)
def test_cudnn_version_in_both_encodings(version, expected):
    assert version_string(version) == expected


@pytest.mark.parametrize(
    ("capability", "bf16", "fp16"),
    [((5, 2), False, False), ((5, 3), False, True), ((7, 0), False, True), ((8, 0), True, True), ((12, 0), True, True)],
)
def test_native_formats_by_capability(capability, bf16, fp16):
    assert (is_native("bfloat16", capability), is_native("float16", capability)) == (bf16, fp16)
    assert is_native("float32", capability)


def test_only_bfloat16_needs_cudnn_8100():
    assert unmet_by_cudnn("bfloat16", 8005) == "bfloat16 needs cuDNN 8100, and the one that loads here is 8005."
    assert unmet_by_cudnn("bfloat16", 8100) is None
    assert unmet_by_cudnn("float16", 7600) is None


@pytest.mark.parametrize(
    ("line", "features", "bf16", "fp16"),
    [
        ("flags\t: fpu f16c avx2 avx_ne_convert", ["avx2", "f16c"], "emulated", "emulated"),
        ("flags\t: avx512f avx512_bf16", ["avx512f", "avx512_bf16"], "native", "emulated"),
        ("flags\t: avx512_fp16 amx_bf16", ["amx_bf16", "avx512_fp16"], "native", "native"),
        ("Features\t: fp asimd asimdhp", ["asimdhp"], "emulated", "native"),
        ("Features\t: fp asimd asimdhp bf16", ["bf16", "asimdhp"], "native", "native"),
        ("cpu\t: POWER9", [], "unknown", "unknown"),
    ],
)
def test_cpu_on_linux(line, features, bf16, fp16):
    cpu = cpu_from_cpuinfo(f"processor\t: 0\nmodel name\t: Some CPU @ 2.0GHz\n{line}\n")
    assert (cpu.name, cpu.features, cpu.bf16, cpu.fp16) == ("Some CPU @ 2.0GHz", features, bf16, fp16)


def test_cpu_on_macos():
    cpu = cpu_from_sysctl("hw.optional.arm.FEAT_FP16: 1\nhw.optional.arm.FEAT_BF16: 0\nmachdep.cpu.brand_string: M1\n")
    assert (cpu.name, cpu.bf16, cpu.fp16) == ("M1", "emulated", "native")
