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

benchmark: .venv/installed .venv-peers/installed
	.venv/bin/python benchmarks/footprints.py $(DATA)/massachusetts --geoai-python .venv-peers/bin/python
	.venv/bin/python benchmarks/convert.py $(DATA)/labelmefacade --labelme-python .venv-peers/bin/python
	.venv/bin/python benchmarks/mask2former.py
	.venv/bin/python benchmarks/survey.py $(DATA)/panoramas

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable ".[train,dev]"
	touch $@

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python -m pip install --quiet --editable .
	touch $@

.venv-peers/installed:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet geoai-py segmentation-models-pytorch "labelme>=6.3"
	touch $@
