PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

LOWEST ?= build/lowest
# The tests that lean hardest on libraries. LOWEST_TESTS=tests runs them all.
LOWEST_TESTS ?= tests/recipe tests/data tests/numerics/test_quantizers.py tests/passes/test_finetune.py \
	tests/importers tests/workspace/test_project.py tests/released tests/cli tests/gui/test_window.py

.PHONY: run test fuzz test-android test-arm fit-timing test-lowest lint docs wheel-check install-check bench installer

run: $(READY)
	$(BIN)/qtquant --example

test: $(READY)
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-android: $(READY)
	$(PYTHON) -m venv build/mediapipe
	build/mediapipe/bin/python -m pip install --quiet mediapipe
	MEDIAPIPE_PYTHON=$(CURDIR)/build/mediapipe/bin/python $(BIN)/python -m pytest tests/export/test_android.py

# The checkouts are arguments: make test-arm TFLM=… CMSIS_NN=… FLATBUFFERS=… GEMMLOWP=… RUY=… LIBRARIES="a.zip b.zip"
ARM = $(BIN)/python -m scripts.arm --tflm $(TFLM) --cmsis-nn $(CMSIS_NN) --flatbuffers $(FLATBUFFERS) \
	--gemmlowp $(GEMMLOWP) --ruy $(RUY)

test-arm: $(READY)
	$(ARM) self-test $(LIBRARIES)
	$(ARM) kernels

fit-timing: $(READY)
	$(ARM) fit

test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST)/bin/python --resolution lowest-direct --editable '.[dev]'
	$(LOWEST)/bin/python -m pytest $(LOWEST_TESTS)

fuzz: $(READY)
	$(BIN)/python -m tests.fuzz

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python scripts/reference.py
	$(BIN)/python scripts/screenshots.py

wheel-check: $(READY)
	scripts/check_wheel.sh $(BIN)/python

install-check: $(READY)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/python scripts/check_installs.py

# BENCH has its options, as in make bench BENCH="--corpus FOLDER --parts window"
bench: $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(BIN)/python -m compileall -q qtquant
	$(BIN)/python -m benchmarks $(BENCH)

installer: $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[installer]'
	$(BIN)/python installer/build.py

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "qtquant needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
