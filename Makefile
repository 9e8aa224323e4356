PYTHON ?= python3
VENV := .venv
READY := $(VENV)/.installed

.PHONY: train test lint benchmark check-install

train: $(READY)  ## The main job. Pass options as ARGS="--env navigation".
	$(VENV)/bin/python -m train.ppo $(ARGS)

test: $(READY)
	$(VENV)/bin/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: $(READY)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

check-install: $(READY)  ## Installs the project as users would. Needs Python 3.11 and 3.12.
	$(VENV)/bin/python .ci/check_install.py $(ARGS)

benchmark: $(READY)
	$(VENV)/bin/python -m benchmarks.throughput $(ARGS)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
