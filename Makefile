BIN := .venv/bin
UV := .tools/uv/bin/uv
export JAVA_HOME := $(CURDIR)/.tools/java

.PHONY: setup demo test test-connectors lint lock

setup: .venv/.installed

demo: setup
	$(BIN)/python scripts/demo_data.py .demo/input
	$(BIN)/nextcart run --input .demo/input --output .demo/output
	$(BIN)/nextcart show 1 --output .demo/output

test: lint
	$(BIN)/pytest --ignore tests/connectors

# Starts PostgreSQL, and fetches the JDBC driver and the BigQuery connector from Maven Central.
test-connectors: setup
	scripts/install-system.sh postgresql
	$(BIN)/pytest tests/connectors

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# After changing the dependencies in pyproject.toml.
lock: $(UV)
	$(UV) pip compile --quiet --extra dev --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --output-file requirements.lock

$(UV):
	scripts/install-system.sh
	python3 -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv==0.14.0

.venv/.installed: requirements.lock pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python 3.11 .venv
	$(UV) pip sync --quiet --compile-bytecode --python $(BIN)/python requirements.lock
	$(UV) pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@
