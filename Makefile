# Needs only make and Python 3.11 or later. `make help` lists the targets.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Depend on one of these to have podberth installed in $(VENV): as a user has it, or with the tools for development.
INSTALLED := $(VENV)/.installed-demo
DEV_INSTALLED := $(VENV)/.installed-dev

LOCK := $(BIN)/uv pip compile --quiet --universal --generate-hashes --no-header --python-version 3.11 $(LOCK_FLAGS)

LOWEST := .venv-lowest

# More workers than two cores, since the end-to-end tests mostly wait. Each worker has a control plane of its own.
# A file stays on one worker, because its scenarios may be played together.
WORKERS ?= 3
IN_PARALLEL := --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder

.PHONY: help demo sandbox test test-lowest lint format lock

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: $(INSTALLED) ## Play the everyday scenarios on a local control plane
	@$(BIN)/podberth demo

sandbox: $(INSTALLED) ## Keep a local control plane up for your own kubectl
	@$(BIN)/podberth sandbox

test: $(DEV_INSTALLED) ## Run tests/e2e and tests/unit; ARGS goes to pytest, and WORKERS=0 runs one file at a time
	$(BIN)/pytest $(IN_PARALLEL) $(ARGS)

test-lowest: $(BIN)/uv ## Run tests/unit on the lowest versions that pyproject.toml allows
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable '.[dev]'
	$(LOWEST)/bin/pytest $(IN_PARALLEL) -o testpaths=tests/unit $(ARGS)

lint: $(DEV_INSTALLED) ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

format: $(DEV_INSTALLED) ## Fix what ruff can fix
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

lock: $(BIN)/uv ## Bring requirements/*.txt in line with pyproject.toml; LOCK_FLAGS=--upgrade takes new releases
	$(LOCK) pyproject.toml requirements/build.in --extra dev -o requirements/dev.txt
	$(LOCK) pyproject.toml requirements/build.in -c requirements/dev.txt -o requirements/demo.txt
	$(LOCK) pyproject.toml --excludes requirements/not-in-image.in -c requirements/dev.txt -o requirements/image.txt

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet uv

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "podberth needs Python 3.11 or later: try make PYTHON=python3.13")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed-%: requirements/%.txt pyproject.toml | $(BIN)/pip
	@echo "Installing podberth and its dependencies into $(VENV)"
	@$(BIN)/pip install --quiet --disable-pip-version-check --require-hashes -r $<
	@$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation --editable .
	@$(BIN)/python -m compileall -q scheduler
	@touch $@

-include deploy/*.mk benchmarks/*.mk tests/*.mk
