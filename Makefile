PYTHON ?= python3
BIN := .venv/bin

.PHONY: app test lint benchmarks gpu

app: .venv/app
	$(BIN)/fewshot app $(DATA)

# LONG=1 adds the long tests, as CI does.
test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --durations 15 \
		-m "not slow$(if $(LONG),, and not long)"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: .venv/installed
	$(BIN)/pip install --quiet -e ".[benchmarks]"
	$(BIN)/python -m benchmarks $(ROWS)

# It installs nothing, so that it runs without a network. Without .venv, it takes the libraries of $(PYTHON).
gpu:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m benchmarks.gpu

# What the app needs, its export to ONNX included.
.venv/app: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e ".[onnx]"
	touch $@

# The same, and the development tools.
.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e ".[dev]"
	touch .venv/app $@
