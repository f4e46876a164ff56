PYTHON ?= python3
BIN := .venv/bin

.PHONY: test slow long lint demo install serve gpu

# A process for each core. PyTorch's own threads would only make them wait for each other.
test: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not slow" --numprocesses auto --maxprocesses 8

slow: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "slow and not long" --numprocesses 2 --dist loadfile

long: .venv/dev
	$(BIN)/pytest -m long

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: .venv/demo
	$(BIN)/mwr demo

install: .venv/runtime

serve: .venv/runtime
	$(BIN)/mwr serve ages

ifdef REHEARSE
gpu: .venv/dev
	$(BIN)/python -m benchmarks.gpu --rehearse $(OUT:%=--out=%) $(STEP)
else
gpu: .venv-gpu/installed
	.venv-gpu/bin/python -m benchmarks.gpu $(OUT:%=--out=%) $(STEP)
endif

# CUDA 13 needs driver 580. If TensorRT or CuPy does not install, only its own rows are left out.
OLD = $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null \
	| awk '$$1 + 0 < 580 { print "-cu12"; exit }')
.venv-gpu/installed: pyproject.toml
	@nvidia-smi >/dev/null 2>&1 || { echo "No GPU here: try make gpu REHEARSE=1" >&2; exit 1; }
	$(PYTHON) -m venv .venv-gpu
	.venv-gpu/bin/pip install --quiet --editable ".[gpu$(OLD),train$(OLD),video]" ./models hypothesis pytest
	-.venv-gpu/bin/pip install --quiet --editable ".[tensorrt-rtx$(OLD)]"
	-.venv-gpu/bin/pip install --quiet --editable ".[tensorrt$(OLD)]"
	-.venv-gpu/bin/pip install --quiet cupy-cuda$(if $(OLD),12,13)x
	touch $@

# onnxruntime must not land beside an onnxruntime-gpu that is already there.
CPU = $$($(BIN)/pip show -q onnxruntime-gpu 2>/dev/null && echo gpu || echo cpu)

# OpenVINO is the faster backend where the processor has BF16.
BF16 = $(shell grep -qsE 'avx512_bf16|amx_bf16' /proc/cpuinfo && echo ,openvino)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/models: $(wildcard models/*.toml models/mwr_ages/*.py models/ages*/*) | $(BIN)/pip
	$(BIN)/pip install --quiet --force-reinstall ./models
	touch $@

.venv/runtime: pyproject.toml | .venv/models
	$(BIN)/pip install --quiet --editable ".[$(CPU),video,serve,heic$(BF16)]"
	touch $@

.venv/demo: pyproject.toml | .venv/models
	$(BIN)/pip install --quiet --editable ".[$(CPU),train,video,serve,heic]"
	touch $@

.venv/dev: pyproject.toml | .venv/models
	$(BIN)/pip install --quiet --editable ".[$(CPU),dev]"
	touch $@
