PYTHON ?= python3

.PHONY: test demo format benchmark

test: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	.venv/bin/pytest

demo: .venv-demo/installed
	.venv-demo/bin/mansard demo -o mansard-demo --overwrite

format: .venv/installed
	.venv/bin/ruff check --fix-only .
	.venv/bin/ruff format .

benchmark: .venv-demo/installed .venv-geoai/installed
	.venv-demo/bin/python benchmarks/footprints.py $(DATA) --geoai-python .venv-geoai/bin/python

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable ".[train,dev]"
	touch $@

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python -m pip install --quiet --editable .
	touch $@

.venv-geoai/installed:
	$(PYTHON) -m venv .venv-geoai
	.venv-geoai/bin/python -m pip install --quiet geoai-py segmentation-models-pytorch
	touch $@
