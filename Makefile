PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
LOWER_BOUNDS_VENV ?= build/lower-bounds

.PHONY: run test test-slow test-gpu test-lower-bounds docs reference lint types

run: $(INSTALLED)
	$(BIN)/v2x-sim reproduce --out results/reproduce

# With worksteal, a worker runs neighbouring tests, which share fixtures and compiled functions.
# The workers use every core, so BLAS threads would only spin.
test: $(INSTALLED)
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal --ignore tests/slow

# Builds the site in build/site. A broken link or anchor, or a page outside the navigation, fails.
docs: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[docs]"
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs \
		--doctree-dir build/doctrees . build/site

# Rewrites docs/reference/ and docs/policy-list.md from the code.
reference: $(INSTALLED)
	$(BIN)/python -m docs.generators

# Follows the tutorial, compiles every GPU kernel to PTX, which needs no device, trains and runs
# the examples and notebooks, and runs the ray tracer, which needs LLVM 19 (Debian's libllvm19).
test-slow: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[cuda,examples,notebooks,raytrace]"
	$(BIN)/pytest -n auto tests/slow

# Needs an NVIDIA GPU. Compares every policy's results with the CPU's, and prints the speeds.
test-gpu: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[cuda]"
	$(BIN)/pytest -n auto tests/engine/test_real_gpu.py
	$(BIN)/python benchmarks/gpu.py

# Installs each dependency, extras included, at its lower bound in pyproject.toml.
test-lower-bounds:
	$(PYTHON) -m venv --clear $(LOWER_BOUNDS_VENV)
	$(PYTHON) .ci/print_lower_bounds.py > $(LOWER_BOUNDS_VENV)/constraints.txt
	$(LOWER_BOUNDS_VENV)/bin/pip install --quiet --no-compile \
		--constraint $(LOWER_BOUNDS_VENV)/constraints.txt --editable ".[cluster,cuda,gym]" pytest
	$(LOWER_BOUNDS_VENV)/bin/pytest tests/slow/test_smoke.py "tests/slow/test_ptx.py::test_builtin_policy_compiles[ucb]"

lint: types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: $(INSTALLED)
	$(BIN)/mypy
	$(BIN)/lint-imports

$(INSTALLED): pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
