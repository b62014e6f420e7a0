# Every target sets up what it needs in .venv and .tools. It takes Python 3.11 or newer.
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH):$(CURDIR)/.tools/bin
BIN := .venv/bin
ENV := .venv/.installed
# timing.py is not a script.
BENCHMARKS ?= $(filter-out benchmarks/timing.py,$(wildcard benchmarks/*.py))

.PHONY: train test docs check-site package lab export results benchmark

train: $(ENV)  ## The main job. Pass papermill options in ARGS, such as ARGS="-p channel time-invariant"
	$(BIN)/papermill nbs/06_train.ipynb out.ipynb --no-progress-bar $(ARGS)
	@$(BIN)/python scripts/show_output.py out.ipynb

test: $(ENV)
	$(BIN)/python scripts/check_export.py
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/nbdev_test --n_workers 2
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2

export: $(ENV)  ## Regenerate ice_nb/ and README.md from the notebooks
	$(BIN)/nbdev_clean
	$(BIN)/nbdev_export
	$(BIN)/python scripts/readme.py

docs: $(ENV)  ## Render the site into _docs/
	scripts/site_tools.sh
	rm -rf _proc
	$(BIN)/nbdev_docs
	cp -R .tools/katex _docs/katex

check-site: $(ENV)  ## After `make docs`: open every page in Chromium, and check its links and maths
	$(BIN)/python scripts/check_site.py

package: $(ENV)  ## Install the built package in clean environments, and use it there
	$(BIN)/python scripts/check_package.py

results: $(ENV)  ## Rebuild the stale tables that this machine can. ARGS=--list only lists them
	$(BIN)/python scripts/results.py $(ARGS)

benchmark: $(ENV)  ## Time everything, on a machine that is doing nothing else
	$(BIN)/pip install --quiet transformers
	for script in $(BENCHMARKS); do $(BIN)/python $$script || exit; done

lab: $(ENV)
	$(BIN)/jupyter lab nbs

$(ENV): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements-dev.txt -e ".[files,sionna,onnx,tensorboard]"
	touch $@
