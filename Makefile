# docs/install.md gives the same commands without make.
PYTHON ?= python3
BASELINE ?= ../shared/bench/baseline.py
TEXT ?= ../shared/data/tinyshakespeare.txt
BIN := .venv/bin

.PHONY: lab test test-browser bench pictures

# --allow-root is for containers, where root is often the only user.
lab: .venv/installed
	$(BIN)/python -m jupyterlab notebooks/01_tokenizer.ipynb --ServerApp.root_dir=. --allow-root $(ARGS)

test: .venv/installed-extras
	$(BIN)/python tests/run.py $(ARGS)

test-browser: .venv/installed
	$(BIN)/python -m pytest -m browser tests/browser

bench: .venv/installed
	$(BIN)/python -m benchmarks --baseline "$(BASELINE)" --text "$(TEXT)" $(ARGS)

pictures: .venv/installed
	$(BIN)/python -m benchmarks.pictures $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -r requirements.txt
	touch $@

# Apart from the rest, because nbgrader adds menus to JupyterLab that a learner doesn't need.
.venv/installed-extras: .venv/installed
	$(BIN)/python -m pip install -e ".[teach,extras]"
	touch $@
