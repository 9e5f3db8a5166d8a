PYTHON ?= python3
NEWEST_PYTHON ?= python3.13
BIN := .venv/bin
NEWEST := .venv-newest/bin/python
TESTS := -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadgroup -m "not slow"
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-newest lint docs benchmarks check-package

demo: .venv/demo.installed
	$(BIN)/python examples/demo.py

test: .venv/dev.installed
	$(BIN)/python $(TESTS)

# The libraries that tests compare with may hold scikit-learn back, so the second install
# upgrades what users install, without regard to them.
test-newest:
	$(NEWEST_PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 13) and "Set NEWEST_PYTHON to Python 3.13 or later.")'
	$(NEWEST_PYTHON) -m venv --clear $(NEWEST_VENV_FLAGS) .venv-newest
	$(NEWEST) -m pip install --quiet --editable ".[test]"
	$(NEWEST) -m pip install --quiet --upgrade --editable ".[trees,report,text,dask]" scikit-learn xgboost
	$(NEWEST) -m pip list | grep -iE '^(scikit-learn|xgboost|torch|numpy|transformers) '
	$(NEWEST) $(TESTS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/dev.installed
	$(BIN)/sphinx-build --fail-on-warning --keep-going -b html docs docs/_build/html

benchmarks: .venv/dev.installed
	$(BIN)/python -m benchmarks

check-package: .venv/dev.installed
	$(BIN)/python -m pytest -m slow
	PYTHON=$(BIN)/python bash .ci/check-package

$(BIN)/python:
	$(PYTHON) -m venv .venv

# torch goes first, so that no other package chooses a build of it.
.venv/%.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) torch
	$(INSTALL) --editable ".[$*]"
	touch $@
