# Ray has no build for Python 3.15 yet.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
LINKS := .venv/links

.PHONY: setup demo test test-service test-lowest lint bench calibrate faults wheel

setup: .venv/ready

.venv/ready: pyproject.toml requirements.lock .python-version
	@command -v $(PYTHON) > /dev/null || { echo "$(PYTHON) is not installed. Install it, or give its path: make PYTHON=..."; exit 2; }
	@# A venv of another Python cannot be upgraded in place.
	@test "$$($(BIN)/python -V 2>&1)" = "$$($(PYTHON) -V)" || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[dev,pyrcca]'
	@# It pins an old Gymnasium, and runs on ours.
	$(BIN)/pip install --quiet --constraint requirements.lock --no-deps neurogym
	@# Without a path to the package, Python started beside a clone named repscope would import that folder instead.
	@mkdir -p .venv/editable && ln -sfn "$(CURDIR)/repscope" .venv/editable/repscope
	@echo "$(CURDIR)/.venv/editable" > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/repscope.pth"
	touch $@

demo: setup
	@PATH="$(CURDIR)/$(BIN):$$PATH" && repscope run odor-quick --out runs/odor-quick
	@echo "(The repscope command is in $(BIN): run 'source $(BIN)/activate' first.)"

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile --ignore tests/service

test-service: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/service

# The tests of `make test`, in a venv with the lowest version of each dependency that pyproject.toml allows.
test-lowest: .venv-lowest/ready
	.venv-lowest/bin/pytest --numprocesses 2 --dist loadfile --ignore tests/service

.venv-lowest/ready: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) tests/support/lowest.py > .venv-lowest/constraints.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/constraints.txt --editable '.[dev,pyrcca]'
	touch $@

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# Neither tool follows the install's mapping of folders, so they get the package as a tree of links.
	@rm -rf $(LINKS) && mkdir -p $(LINKS)/repscope
	@ln -s "$(CURDIR)"/repscope/*.py $(foreach folder,agents analysis envs ray_app,"$(CURDIR)/$(folder)") $(LINKS)/repscope
	cd $(LINKS) && ../bin/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache
	cd $(LINKS) && ../bin/lint-imports --config ../../pyproject.toml --no-cache

bench: setup
	$(BIN)/python -m benchmarks $(ONLY)

calibrate: setup
	$(BIN)/python -m benchmarks.behaviour
	$(BIN)/python -m benchmarks.calibration

faults: setup
	$(BIN)/python tests/support/faults.py $(ONLY) $(if $(SEED),--seed $(SEED))

wheel: setup
	rm -rf build
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .
	cp requirements.lock dist/
