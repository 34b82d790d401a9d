# Each target sets up all that it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint package benchmark clean

demo: .venv/main
	$(BIN)/rsfeature run sample_scenes/indian_pines/scene.tif \
		--labels sample_scenes/indian_pines/labels.tif --context --overwrite -o demo

test: .venv/with-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile $(PYTEST_ARGS)

lint: .venv/with-lint .venv/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

package: .venv/with-package
	UV=$(CURDIR)/$(BIN)/uv .ci/package

benchmark: .venv/with-benchmark
	$(BIN)/python -m benchmarks $(BENCHMARK_ARGS)

clean:
	rm -rf .venv demo

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/main: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/with-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
