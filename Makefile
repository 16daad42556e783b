PYTHON ?= python3
VENV ?= .venv
PIP = $(VENV)/bin/python -m pip install --quiet --constraint constraints.txt

.PHONY: example test

example: $(VENV)/.has-mlbuild
	$(VENV)/bin/mlbuild -C example_project verify

test: $(VENV)/.has-tox
	$(VENV)/bin/tox run

$(VENV)/bin/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "mlbuild needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-mlbuild: pyproject.toml constraints.txt | $(VENV)/bin/python
	$(PIP) --editable '.[torch]'
	touch $@

$(VENV)/.has-tox: constraints.txt | $(VENV)/bin/python
	$(PIP) tox
	touch $@
