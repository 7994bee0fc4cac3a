PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark clean

demo: .venv/ready
	$(BIN)/python scripts/demo.py

test: .venv/ready .frames
	$(BIN)/pytest --numprocesses auto --dist worksteal

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/ladle check src --fail-on P3

benchmark: .venv/ready
	$(BIN)/python -m benchmarks

clean:
	rm -rf .venv .mysql .frames dist

# MySQL's own server, for the tests. Debian has only MariaDB.
.mysql:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or set LADLE_TEST_MYSQLD to the mysqld of MySQL 8 or later." >&2; exit 1; }
	micromamba create --quiet --yes --prefix "$(CURDIR)/$@" --override-channels --channel conda-forge 'mysql-server>=8,<10' || { rm -rf $@; exit 1; }

# pandas and polars, for their tests alone: pyarrow would import pandas in every process that can find it.
.frames: | .venv/ready
	$(BIN)/pip install --quiet --target $@ pandas polars || { rm -rf $@; exit 1; }

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q src
	touch $@
