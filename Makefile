PYTHON ?= python3
BIN := .venv/bin

.PHONY: test slow lint demo install

test: .venv/dev
	$(BIN)/pytest -m "not slow"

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
	$(BIN)/pip install --quiet --editable ".[$(CPU),train,plots]"
	touch $@

.venv/dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$(CPU),dev]" tensorrt-rtx==1.6.1.120
	touch $@
