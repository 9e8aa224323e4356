PYTHON ?= python$(shell cat .python-version)
VENV := .venv
# CUDA 13 needs driver 580 and a card of compute capability 7.5; CUDA 12, 525 and 5.2.
# Set CUDA=12, CUDA=13 or CUDA= to choose yourself, as on a cluster's login node.
CUDA := $(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null \
	| LC_ALL=C awk -F, '{ driver = $$1 + 0; if (NR == 1 || $$2 + 0 < card) card = $$2 + 0 } \
	END { if (driver >= 580 && card >= 7.5) print 13; else if (driver >= 525 && card >= 5.2) print 12 }')
COMMA := ,
EXTRAS := dev$(if $(CUDA),$(COMMA)cuda$(CUDA))
READY := $(VENV)/.installed$(if $(CUDA),-cuda$(CUDA))
INSTALL := $(VENV)/bin/python -m pip install --quiet --constraint constraints.txt
PYTEST := $(VENV)/bin/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

.PHONY: train test test-slow lint benchmark check-install check-gpu

train: $(READY)  ## The main job. Pass options as ARGS="--env navigation".
	$(VENV)/bin/python -m train.ppo $(ARGS)

test: $(READY)
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(READY)  ## Learning runs, notebooks, and jobs of several processes.
	$(PYTEST) -m slow $(ARGS)

lint: $(READY)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

check-install: $(READY)  ## Installs the project as users would.
	$(VENV)/bin/python .ci/check_install.py $(ARGS)

check-gpu: $(READY)  ## Without a GPU: ARGS=--rehearse.
	$(VENV)/bin/python -m benchmarks.check_gpu $(ARGS)

benchmark: $(READY)
	$(VENV)/bin/python -m benchmarks.throughput $(ARGS)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable ".[$(EXTRAS)]"
	touch $@
