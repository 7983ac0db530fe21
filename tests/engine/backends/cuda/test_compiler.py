import re

import pytest

from bf16check.engine.backends.cupy.launch import KERNELS
from tests.engine.backends.cuda.builds import SOURCES

extras = pytest.mark.extras
each_source = pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)

SMALL = KERNELS / "rows.cu"
OTHER_CARDS = [(7, 5), (8, 0), (10, 0), (12, 0)]


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    from bf16check.engine.backends.cuda import compiler

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return compiler


def assert_compiles_and_keeps_subnormals(ptx):
    assert ".entry" in ptx
    assert re.findall(r"\S+\.ftz\S*", ptx) == []


@extras
@each_source
def test_every_source_compiles_for_sm_90(builds, source):
    assert_compiles_and_keeps_subnormals(builds.ptx(source))


@extras
@pytest.mark.slow_cuda
@each_source
def test_every_source_compiles_for_the_other_cards(builds, source):
    for capability in OTHER_CARDS:
        assert_compiles_and_keeps_subnormals(builds.ptx(source, capability, is_quick=True))


@pytest.mark.exhaustive
@each_source
def test_and_with_all_optimisation_from_the_oldest_card_that_nvrtc_knows(builds, compiler, source):
    for capability in {min(compiler.known_capabilities()), *OTHER_CARDS}:
        assert_compiles_and_keeps_subnormals(builds.ptx(source, capability))


@extras
def test_a_flushing_build_would_be_seen(compiler):
    flushing = tuple(option.replace("ftz=false", "ftz=true") for option in compiler.OPTIONS)
    assert ".ftz" in compiler.compile_source(SMALL, (8, 0), flushing).ptx


@extras
@pytest.mark.parametrize("name", ["cast.cu", "softmax.cu", "norm.cu"])
def test_the_benchmarked_kernels_move_16_bytes_at_a_time_and_keep_them_in_registers(builds, name):
    ptx = builds.ptx(KERNELS / name)
    assert "ld.global.v4.u32" in ptx
    assert "st.global.v4.u32" in ptx
    assert ".local" not in ptx


@extras
def test_a_syntax_error_is_quoted(compiler, tmp_path):
    (source := tmp_path / "broken.cu").write_text("__global__ void broken() { undeclared(); }")
    with pytest.raises(RuntimeError, match='"undeclared" is undefined'):
        compiler.compile_source(source, (8, 0))


@extras
def test_the_cache_follows_headers_and_outlasts_damage(compiler, tmp_path, monkeypatch):
    compilations, compile_source = [], compiler.compile_source
    monkeypatch.setattr(compiler, "compile_source", lambda *what: compilations.append(what) or compile_source(*what))
    (header := tmp_path / "value.cuh").write_text("#define VALUE 1")
    (source := tmp_path / "store.cu").write_text('#include "value.cuh"\n__global__ void store(int* p) { *p = VALUE; }')

    first = compiler.cached_cubin(source, (8, 0))
    assert (compiler.cached_cubin(source, (8, 0)), len(compilations)) == (first, 1)
    (entry,) = (tmp_path / "cache").rglob("*.cubin")
    entry.write_bytes(entry.read_bytes()[:-1])
    assert (compiler.cached_cubin(source, (8, 0)), len(compilations)) == (first, 2)
    assert compiler.cached_cubin(source, (9, 0)) != first
    header.write_text("#define VALUE 2")
    assert compiler.cached_cubin(source, (8, 0)) != first

    monkeypatch.setenv("XDG_CACHE_HOME", str(source))  # A file, so no folder can be made in it.
    assert compiler.cached_cubin(source, (8, 0)).startswith(b"\x7fELF")
