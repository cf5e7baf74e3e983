PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint

demo: .venv/installed
	$(BIN)/python cli.py --db demo.db run --reader smolvlm --k 3 --template question-last

test: .venv/installed-for-tests
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

test-slow: .venv/installed-for-tests
	$(BIN)/pytest -m slow

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python tests/typecheck.py
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-for-tests: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[postgres,slurm,tune,test]'
	touch $@ .venv/installed
