PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= $(if $(shell command -v python$(PYTHON_VERSION)),python$(PYTHON_VERSION),python3)
# The URL of a PyTorch index, such as the CPU one. Without it, torch comes with 5 GB of CUDA.
TORCH_INDEX ?=
BIN := .venv/bin
PIP_INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
# These wait on clocks, so they run after the tests that keep the processor busy.
CLOCKED := tests/acceptance/test_service.py tests/integration/test_listener.py \
	tests/integration/test_pool.py
# As nice as the service's workers, or a busy test would starve them.
PYTEST := OMP_NUM_THREADS=1 nice -n 10 $(BIN)/pytest --numprocesses=3

.PHONY: install install-dev run test lint docs graphs

install: .venv/installed
install-dev: .venv/installed-dev

# Named by the version, so that an environment of another Python is replaced.
.venv/python-$(PYTHON_VERSION):
	$(if $(filter $(PYTHON_VERSION).%,$(shell $(PYTHON) --version 2>/dev/null)),,\
		$(error Install Python $(PYTHON_VERSION), or pass its path as PYTHON=...: '$(PYTHON)' is not that version))
	$(PYTHON) -m venv --clear .venv
	touch $@

.venv/installed: .venv/python-$(PYTHON_VERSION) pyproject.toml constraints.txt
	$(if $(TORCH_INDEX),$(PIP_INSTALL) --no-deps --index-url '$(TORCH_INDEX)' torch)
	$(PIP_INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP_INSTALL) --group dev
	touch $@

run: install
	exec $(BIN)/scanwarden serve $(ARGS)

test: install-dev
ifdef ARGS
	$(BIN)/pytest $(ARGS)
else
	$(PYTEST) --dist=loadfile --no-loadscope-reorder $(addprefix --ignore=,$(CLOCKED))
	$(PYTEST) $(CLOCKED)
endif

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python docs/generate.py

graphs: install-dev
	$(BIN)/python -m scanwarden.training.graphs
