PYTHON ?= python3

.PHONY: test demo format benchmark

test: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses 2 --dist loadfile

demo: .venv-demo/installed
	.venv-demo/bin/mansard demo -o mansard-demo --overwrite

format: .venv/installed
	.venv/bin/ruff check --fix-only .
	.venv/bin/ruff format .

benchmark: .venv/installed .venv-peers/installed
	.venv/bin/python benchmarks/footprints.py $(DATA)/massachusetts --geoai-python .venv-peers/bin/python
	.venv/bin/python benchmarks/region.py $(DATA)/massachusetts
	.venv/bin/python benchmarks/commands.py $(DATA)
	.venv/bin/python benchmarks/accuracy.py $(DATA)
	.venv/bin/python benchmarks/footprint_accuracy.py $(DATA)
	.venv/bin/python benchmarks/training.py $(DATA)
	.venv/bin/python benchmarks/convert.py $(DATA)/labelmefacade --labelme-python .venv-peers/bin/python
	.venv/bin/python benchmarks/mask2former.py
	.venv/bin/python benchmarks/survey.py $(DATA)/panoramas
	.venv/bin/python benchmarks/survey_accuracy.py $(DATA)/panoramas $(DATA)/camvid
	PYTHONPATH=.venv-peers/imported .venv/bin/python benchmarks/scoring.py
	PYTHONPATH=.venv-peers/imported .venv/bin/python benchmarks/outlines.py $(DATA)/massachusetts

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable ".[train,dev]"
	@# grad-cam asks for a second build of OpenCV, which would overwrite ours.
	.venv/bin/python -m pip install --quiet --no-deps grad-cam ttach
	touch $@

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python -m pip install --quiet --editable .
	touch $@

.venv-peers/installed:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet geoai-py segmentation-models-pytorch "labelme>=6.3"
	@# Kept out of .venv, where pyogrio would import GeoPandas at every start.
	.venv-peers/bin/python -m pip install --quiet --no-deps --target .venv-peers/imported \
		monai buildingregulariser geopandas pandas
	touch $@
