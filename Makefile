PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
FLOORS ?= .tools/floors
# The processes that run tests. With 0 they run in pytest's own, as a debugger needs.
WORKERS ?= auto
# A file's tests share clusters and trained runs, so they stay together. tests/conftest.py orders the files.
PARALLEL := --numprocesses $(WORKERS) --maxprocesses 8 --dist loadfile --no-loadscope-reorder

.PHONY: install demo test floors lint fuzz chaos whole bench scale accuracy defaults attributes scores future edges links gpu

install: $(READY)

# torch goes first, so that no other package pulls in a different build of it.
$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(shell grep '^torch==' constraints.txt)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/jat run demo --out runs/demo

test: $(READY)
	$(BIN)/pytest $(PARALLEL) $(ARGS)

# It sees the packages of $(PYTHON), so that a CPU build of the lowest torch can stand in for PyPI's.
$(FLOORS)/.ready: pyproject.toml
	$(PYTHON) -m venv --system-site-packages $(FLOORS)
	$(PYTHON) tests/floors.py > $(FLOORS)/floors.txt
	$(FLOORS)/bin/pip install --quiet --constraint $(FLOORS)/floors.txt --editable '.[dev]'
	touch $@

floors: $(FLOORS)/.ready
	$(FLOORS)/bin/python -m pytest $(PARALLEL) $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

fuzz: $(READY)
	$(BIN)/python -m tests.fuzz_tables $(ARGS)

chaos: $(READY)
	PATH="$$PATH:$(CURDIR)/.tools/s3/bin" $(BIN)/python -m tests.chaos $(ARGS)

whole: $(READY)
	$(BIN)/python -m benchmarks.whole $(ARGS)

bench: $(READY)
	$(BIN)/python -m benchmarks.speed $(ARGS)

scale: $(READY)
	$(BIN)/python -m benchmarks.scale $(ARGS)

accuracy: $(READY)
	$(BIN)/python -m benchmarks.accuracy $(ARGS)

defaults: $(READY)
	$(BIN)/python -m benchmarks.defaults $(ARGS)

attributes: $(READY)
	$(BIN)/python -m benchmarks.attributes $(ARGS)

scores: $(READY)
	$(BIN)/python -m benchmarks.scores $(ARGS)

future: $(READY)
	$(BIN)/python -m benchmarks.future $(ARGS)

edges: $(READY)
	$(BIN)/python -m benchmarks.edges $(ARGS)

links: $(READY)
	$(BIN)/python -m benchmarks.links $(ARGS)

# Uses $(PYTHON) as it is. It needs torch with CUDA, our other dependencies but for Ray and ogb,
# torch-geometric, pytest, pytest-timeout and hypothesis. It runs the GPU tests first, and ends within ten minutes.
gpu:
	$(PYTHON) -m benchmarks.gpu $(ARGS)
