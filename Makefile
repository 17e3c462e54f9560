PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint benchmark inference quality

demo: $(VENV)/.installed
	$(BIN)/vgmm fit examples/data/faithful.csv --check

test: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q vgmm_numpyro
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(PYTEST_FLAGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# These variables, if set, hold OpenBLAS to slower kernels and would flatter us.
BENCHMARK := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python

benchmark: $(VENV)/.installed-bench
	$(BENCHMARK) benchmarks/tables.py $(if $(DATA),--data "$(DATA)")
	$(BENCHMARK) benchmarks/iteration.py
	$(BENCHMARK) benchmarks/wide.py
	$(BENCHMARK) benchmarks/features.py
	$(BENCHMARK) benchmarks/whole_fit.py
	$(BENCHMARK) benchmarks/memory.py
	$(BENCHMARK) benchmarks/reading.py

inference: $(VENV)/.installed-bench
	$(BENCHMARK) benchmarks/methods.py
	$(BENCHMARK) benchmarks/intervals.py
	$(BENCHMARK) benchmarks/large_intervals.py
	$(BENCHMARK) benchmarks/own_models.py
	$(BENCHMARK) benchmarks/covariates.py

quality: $(VENV)/.installed-bench
	$(BENCHMARK) benchmarks/quality.py $(if $(DATA),--data "$(DATA)")
	$(BENCHMARK) benchmarks/categories.py $(if $(DATA),--data "$(DATA)")

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev $(VENV)/.installed-bench: $(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
