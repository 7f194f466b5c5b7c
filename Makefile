PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
NATIVE := $(shell find cpp_ext -type f)
C_SOURCES := $(filter %.cpp %.h,$(NATIVE)) $(wildcard examples/*.c tests/native/*.c benchmarks/*.c)

.PHONY: setup demo test lint format benchmarks pretrained

setup: .venv/installed

demo: setup
	$(BIN)/edgeguard demo

test: setup .venv/tools
	$(BIN)/pytest -q

lint: setup .venv/tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)
	$(BIN)/clang-tidy --quiet -p build/native $(filter-out cpp_ext/kernels/isa/neon%,$(filter %.cpp,$(NATIVE)))
	$(BIN)/clang-tidy --quiet $(filter %.c,$(C_SOURCES)) -- -std=c99 -Icpp_ext/include

format: .venv/tools
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/clang-format -i $(C_SOURCES)

# OpenVINO goes in without its dependencies, one of which sends telemetry.
benchmarks: setup .venv/tools
	$(PIP) --no-deps openvino
	$(PIP) pandas
	rm -rf build/benchmarks
	$(BIN)/python -m benchmarks

pretrained: setup
	rm -rf build/benchmarks
	$(BIN)/python -m benchmarks.pretrain

.venv/created: constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) scikit-build-core cmake ninja
	touch $@

# Editable, and rebuilt whenever the C++ changes.
.venv/installed: .venv/created pyproject.toml $(NATIVE)
	PATH="$(CURDIR)/$(BIN):$$PATH" $(PIP) --no-build-isolation --editable ".[train]" \
	  --config-settings=build-dir=build/native \
	  --config-settings=cmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON
	touch $@

.venv/tools: .venv/created
	$(PIP) clang-format clang-tidy import-linter mypy pytest ruff ziglang
	touch $@
