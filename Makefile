PYTHON ?= python3
CORPUS ?= ../shared
BIN := .venv/bin
READY := .venv/.installed

.PHONY: run test lint docs wheel-check bench installer

run: $(READY)
	$(BIN)/qtquant --example

test: $(READY)
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python scripts/recipe_reference.py
	$(BIN)/python scripts/screenshots.py

wheel-check: $(READY)
	scripts/check_wheel.sh $(BIN)/python

bench: $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks $(CORPUS)

installer: $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[installer]'
	$(BIN)/python installer/build.py

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "qtquant needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
