# Each target sets up what it needs, in environments inside this folder.
PYTHON ?= python3
OLDEST_TESTS = $(addprefix tests/,cli formats learn methods/subspace metrics noise released report \
	tensor tiling faults/test_calm.py methods/test_network.py test_cube.py test_pipeline.py)

.PHONY: demo test lint docs oldest peers

demo: .venv-demo/ready
	.venv-demo/bin/hushcube demo --output demo --overwrite

test: lint docs
	OMP_NUM_THREADS=2 OPENBLAS_NUM_THREADS=1 .venv/bin/pytest -q --numprocesses 2 --dist worksteal

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

docs: .venv/ready
	.venv/bin/mkdocs build --strict

# Every library at the lowest version that pyproject.toml allows.
oldest: .venv-oldest/ready
	.venv-oldest/bin/pytest -q -W ignore::DeprecationWarning --ignore tests/report/test_page.py $(OLDEST_TESTS)

# HyDe needs bm3d, which is for non-commercial use only, so the peers live apart.
peers: .venv-peers/ready

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --no-compile --editable .
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile --editable '.[dev]'
	touch $@

.venv-oldest/ready: pyproject.toml
	$(PYTHON) -m venv --clear .venv-oldest
	$(PYTHON) .ci/lowest.py > .venv-oldest/lowest.txt
	.venv-oldest/bin/pip install --quiet --no-compile --constraint .venv-oldest/lowest.txt \
		--editable '.[learn,cluster,xarray]' hypothesis netcdf4 pytest rioxarray scikit-image spectral tensorly
	touch $@

.venv-peers/ready: pyproject.toml
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --editable '.[dev]' bm3d 'setuptools<80'
	.venv-peers/bin/pip install --quiet --no-deps hyde-images pytorch-wavelets kornia kornia-rs einops
	touch $@
