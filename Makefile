PYTHON ?= python3
BIN := .venv/bin

.PHONY: test slow lint demo install

# A process for each core. PyTorch's own threads would only make them wait for each other.
test: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not slow" --numprocesses auto --maxprocesses 8

slow: .venv/dev
	$(BIN)/pytest -m slow

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: .venv/demo
	$(BIN)/mwr demo

install: .venv/runtime

# onnxruntime must not land beside an onnxruntime-gpu that is already there.
CPU = $$($(BIN)/pip show -q onnxruntime-gpu 2>/dev/null && echo gpu || echo cpu)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$(CPU)]"
	touch $@

.venv/demo: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$(CPU),train]"
	touch $@

.venv/dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$(CPU),dev]"
	touch $@
