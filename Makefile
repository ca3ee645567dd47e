PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Further requirements for the tests' environment, such as "jax==0.7.2".
PINS ?=
# Arguments for pytest, such as "tests/test_bits.py"; by default every test runs.
TESTS ?=
# The notebooks to run or save.
NOTEBOOKS ?= notebooks/*.ipynb

# These run a process for each core, where OpenBLAS's own threads only hold each other up.
test notebooks papers-quick: export OPENBLAS_NUM_THREADS = 1

.PHONY: demo test lint notebooks saved-notebooks papers-quick packages reference

demo: $(VENV)/.demo
	$(BIN)/jaxeda solve alternated_bits:100 --algorithm ifca --seeds 64

test: $(VENV)/.test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup $(TESTS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The last notebooks take longest, so they start first.
notebooks: $(VENV)/.notebooks
	ls -r $(NOTEBOOKS) | PATH="$(abspath $(BIN)):$$PATH" xargs -n 1 -P 2 jupyter execute

saved-notebooks: $(VENV)/.notebooks
	$(BIN)/python -m docs.save_notebooks $(NOTEBOOKS)

papers-quick: $(VENV)/.test
	printf '%s\n' ifca pada2 | xargs -P 2 -I PAPER $(BIN)/python -m experiments.PAPER_paper --quick

packages:
	PYTHON=$(PYTHON) .ci/packages

reference: $(VENV)/.test
	$(BIN)/python -m docs.write_reference

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.notebooks: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]" $(PINS)
	touch $@
