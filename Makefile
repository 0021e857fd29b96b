PYTHON ?= python3
BIN := .venv/bin
# pip would compile every file on one core, the libraries' own tests included.
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable
COMPILE := $(BIN)/python -m compileall -qq -j 0 -x '/tests/' .venv/lib workbench || true

.PHONY: demo lab test pytest test-drivers lint notebooks bench

demo: .venv/.run
	@scripts/system-packages driver
	$(BIN)/workbench demo

lab: .venv/.run
	@scripts/system-packages driver
	$(BIN)/workbench lab

test: .venv/.test
	@scripts/system-packages driver compiler glslang browser
	@$(MAKE) --no-print-directory --jobs 2 lint pytest

# Three workers keep two cores busy, since many tests wait for another process.
pytest: .venv/.test
	env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest -q -n 3 --dist worksteal

test-drivers: .venv/.test
	@scripts/system-packages driver compiler glslang other-drivers
	scripts/test-drivers $(DRIVERS)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

notebooks: .venv/.run
	@scripts/system-packages driver
	PATH="$(abspath $(BIN)):$$PATH" jupyter nbconvert --execute --to html --output-dir results/notebooks notebooks/*.ipynb

bench: .venv/.run
	@scripts/system-packages driver
	$(BIN)/workbench bench

$(BIN)/pip:
	@PYTHON=$(PYTHON) scripts/system-packages python
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing the Python dependencies into .venv"
	$(INSTALL) '.[onnx]'
	@$(COMPILE)
	@touch $@

.venv/.test: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing the Python dependencies and test tools into .venv"
	$(INSTALL) '.[test]'
	@$(COMPILE)
	@touch $@ .venv/.run
