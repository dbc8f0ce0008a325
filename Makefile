PYTHON ?= python3
BIN := .venv/bin
PACKAGES := api common envs federation policies explain scripts
TESTS ?= -m "not slow"
WORKERS ?= 2
# Strict mode links each file, which lets mypy and editors resolve `fedslice.envs` and the rest.
INSTALL := $(BIN)/pip install --quiet -c constraints.txt --config-settings editable_mode=strict

.PHONY: demo test lint install

demo: install
	$(BIN)/fedslice demo $(if $(AMF),--amf "$(AMF)")

test: install
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile $(TESTS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p fedslice
	$(BIN)/lint-imports

install: .venv/linked

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) -e ".[dev]"
	touch $@ .venv/linked

# A folder's date changes when a file is added to it, and the new file needs its link.
.venv/linked: .venv/installed $(shell find $(PACKAGES) -type d -not -name __pycache__)
	$(INSTALL) --no-deps -e .
	touch $@
