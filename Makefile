BIN := .venv/bin
INSTALLED := .venv/.installed
PYTHON ?= python3 python3.14 python3.13 python3.12 python3.11

.PHONY: help demo test prepare lint unit e2e soak chaos generate up down bench

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9]+:.*## / {printf "  make %-9s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

demo: $(INSTALLED) ## Start a cluster and show a pool at work
	@$(BIN)/python -m harness demo

test: $(INSTALLED) ## Run lint and unit while the images build, and then e2e
	$(MAKE) --no-print-directory --jobs=2 prepare lint unit
	$(MAKE) --no-print-directory e2e

prepare: $(INSTALLED)
	$(BIN)/python -m harness prepare

lint: $(INSTALLED) ## Check style, types, layers, workflows, and that generated files are fresh
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy operator plugins/snakemake/src
	$(BIN)/lint-imports
	$(BIN)/servicepool crds | diff -u crds/servicepool.yaml - || { echo "Run 'make generate'." >&2; exit 1; }
	$(BIN)/python docs/generate_reference.py | diff -u docs/reference.md - || { echo "Run 'make generate'." >&2; exit 1; }
	$(BIN)/python -m harness manifests --check
	$(BIN)/python -m harness tool actionlint

unit: $(INSTALLED) ## Run the tests that need no cluster
	$(BIN)/pytest tests --ignore tests/e2e $(ARGS)

e2e: $(INSTALLED) ## Run the tests on a real cluster
	$(BIN)/pytest tests/e2e -m "not soak" $(ARGS)

soak: $(INSTALLED) ## Run the long scenarios in real time
	$(BIN)/pytest tests/e2e -m soak $(ARGS)

chaos: $(INSTALLED) ## Run holders under faults, and check what they saw
	$(BIN)/python -m chaos $(ARGS)

generate: $(INSTALLED) ## Write crds/ and the reference from the code, and manifests/ from the chart
	$(BIN)/servicepool crds >.venv/crds.yaml
	mv .venv/crds.yaml crds/servicepool.yaml
	$(BIN)/python docs/generate_reference.py >.venv/reference.md
	mv .venv/reference.md docs/reference.md
	$(BIN)/python -m harness manifests

up: $(INSTALLED) ## Start a cluster that later runs reuse
	@$(BIN)/python -m harness up

down: $(INSTALLED) ## Stop that cluster
	@$(BIN)/python -m harness down

bench: $(INSTALLED) ## Time a warm acquire beside a bare write
	$(BIN)/python -m benchmarks.acquire $(ARGS)

$(INSTALLED): pyproject.toml plugins/snakemake/pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
	  --editable ".[operator,dev]" --editable plugins/snakemake
	@touch $@

$(BIN)/uv:
	@for python in $(PYTHON); do \
	  if "$$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then \
	    echo "Making .venv with $$python"; exec "$$python" -m venv .venv; \
	  fi; \
	done; \
	echo "servicepool needs Python 3.11 or later. Install it, or name it: make PYTHON=/path/to/python" >&2; exit 1
	$(BIN)/python -m pip install --quiet uv
