PYTHON ?= python3
HOST ?= 127.0.0.1
PORT ?= 8000
BENCHMARKS ?= startup requests suites runs load fleet judge attention audit references scoreboard transformer search huge conversion text_memory narrow
# `make test-gpu CUDA_EXTRA=cuda12` is for a driver before 580.
CUDA_EXTRA ?= cuda
CUDA_TESTS = tests/engine/backends/cuda tests/engine/devices tests/doctor/test_gpu_steps.py

.PHONY: serve test test-all test-cuda12 test-exhaustive test-gpu lint bench bench-gpu

serve: .venv/.serve
	.venv/bin/bf16check serve --host $(HOST) --port $(PORT)

test: .venv/.dev
	.venv/bin/pytest -n 2 --dist worksteal

test-all: .venv-all/.ready .venv-all/triton .venv-compose
	PATH="$$PATH:$(CURDIR)/.venv-compose/bin" .venv-all/bin/pytest -n 2 --dist worksteal -m extras

test-cuda12: .venv-cuda12/.ready
	.venv-cuda12/bin/pytest -n 2 --dist worksteal -m 'extras and not slow_cuda' $(CUDA_TESTS)

test-exhaustive: .venv-all/.ready .venv-cuda12/.ready
	.venv-all/bin/pytest -n 2 --dist worksteal -m exhaustive
	.venv-cuda12/bin/pytest -n 2 --dist worksteal -m 'extras or exhaustive' $(CUDA_TESTS)

test-gpu: .venv-gpu-$(CUDA_EXTRA)/.ready
	$(<D)/bin/pytest -m gpu -rs

lint: .venv/.dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: .venv-all/.bench .venv-all/triton
	@status=0; for name in $(BENCHMARKS); do .venv-all/bin/python -m benchmarks.$$name || status=1; done; exit $$status

bench-gpu: .venv-gpu/.bench
	.venv-gpu/bin/python -m benchmarks.gpu

# Each stamp stands for the extras installed in its folder. The large ones have environments of their own, so that
# `make test` keeps proving that the base install needs none of them.
ALL = dev,dev-cuda,dev-browser,dev-onnx,dev-narrow,cuda,torch,paddle,onednn,fleet
.venv/.serve: EXTRAS =
.venv/.dev: EXTRAS = [dev]
.venv-all/.ready: EXTRAS = [$(ALL)]
.venv-all/.bench: EXTRAS = [$(ALL),bench]
.venv-cuda12/.ready: EXTRAS = [dev-cuda12,cuda12]
.venv-gpu-$(CUDA_EXTRA)/.ready: EXTRAS = [dev,$(CUDA_EXTRA)]
.venv-gpu/.bench: EXTRAS = [cuda,torch]
# The tests import a small part of the frameworks, and compile that themselves.
.venv-all/.ready .venv-cuda12/.ready: PIP_OPTIONS = --no-compile

.venv/.serve .venv/.dev .venv-all/.ready .venv-all/.bench .venv-cuda12/.ready \
.venv-gpu-$(CUDA_EXTRA)/.ready .venv-gpu/.bench: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet $(PIP_OPTIONS) -c constraints.txt -e '.$(EXTRAS)'
	touch $@

# One example of the manual needs Triton. It stays off the path, where PyTorch would load it in every test process.
.venv-all/triton: .venv-all/.ready
	rm -rf $@
	.venv-all/bin/pip install --quiet --no-compile --no-deps -c constraints.txt --target $@ triton

# Compose checks its files with no Docker engine. Where it is missing and micromamba is not, conda-forge has it.
.venv-compose:
	@if ! (docker compose version || docker-compose version) >/dev/null 2>&1 && command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix $(CURDIR)/$@ -c conda-forge docker-compose; \
	fi
