# Each target sets up what it needs in $(VENV). The machine needs Python 3.11 or later and a C++ compiler.

PYTHON ?= python3
VENV ?= .venv
# CUDA 13 needs NVIDIA's driver 580 or later.
DRIVER := $(shell grep -osEm1 ' [0-9]{3}\.[0-9]+' /proc/driver/nvidia/version | head -1 | cut -d. -f1)
CUDA ?= $(shell [ "$(strip $(DRIVER))" -lt 580 ] 2>/dev/null && echo 12 || echo 13)

export PATH := $(abspath $(VENV))/bin:$(PATH)
BIN := $(VENV)/bin
NATIVE := $(shell find unigpu -path unigpu/include -prune -o -type f \
	\( -name '*.pyx' -o -name '*.px[di]' -o -name '*.[chS]' -o -name '*.[ch]pp' \) -print)
CXX_FILES = git ls-files -z '*.c' '*.cpp' '*.h' '*.hpp' '*.cu' '*.cuh' '*.hip'

.PHONY: matrix check test test-newer-rocm lint format clean

# The conformance suite on every backend of this machine. Options: make matrix ARGS="--require cuda"
matrix: $(VENV)/test-cuda$(CUDA).installed
	$(BIN)/unigpu matrix $(ARGS)

# For contributors: lint and the quick tests, in under three minutes on two cores.
check: lint
	UNIGPU_CACHE_DIR=$(CURDIR)/build/kernel-cache $(BIN)/python -m pytest -q -n auto --maxprocesses=8 \
		--dist=worksteal --unigpu-backends=cpu unigpu/testing/conformance tests/docs tests/release

test: $(VENV)/dev-cuda$(CUDA).installed
	tests/run

# The hip tests on HIP 6.4 with LLVM 21, unpacked from Debian unstable. Needs apt-get, but not root.
# One architecture only: make test-newer-rocm ARGS=gfx942
test-newer-rocm: $(VENV)/dev-cuda$(CUDA).installed
	tests/run --newer-rocm $(ARGS)

lint: $(VENV)/dev-cuda$(CUDA).installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(CXX_FILES) | xargs -0 $(BIN)/clang-format --dry-run --Werror

format: $(VENV)/dev-cuda$(CUDA).installed
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(CXX_FILES) | xargs -0 $(BIN)/clang-format -i

clean:
	rm -rf build dist unigpu.egg-info $(VENV)/*.installed
	find unigpu -name '*.so' -delete

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("unigpu needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

# The stamp's name lists the extras.
$(VENV)/%.installed: pyproject.toml setup.py $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$$(echo $* | tr - ,)]"
	touch $@
