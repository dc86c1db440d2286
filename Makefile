# Every target installs what it needs into $(VENV). Only Python 3.11 or later and make are required, and php for lint.
PYTHON ?= python3
PYTHON314 ?= python3.14
VENV ?= .venv
BIN := $(VENV)/bin
# One process more than there are cores, since tests also wait for their workers and servers.
PYTEST := $(BIN)/python -m pytest -n $(shell $(PYTHON) -c 'import os; print(min(os.cpu_count() + 1, 8))')
# Container images often set this. Each process of the tests would then compile them and pytest's plugins anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-all test-mysql test-mysqlclient test-lowest test-py314 faults fuzz lint schema soak soak-spending bench

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1|/p' Makefile | awk -F '|' '{ printf "make %-16s %s\n", $$1, $$2 }'

demo: $(VENV)/.has-core ## Run a real workflow through a real worker
	$(BIN)/queuety demo $(ARGS)

test: $(VENV)/.has-test ## Run each test on SQLite or, if it is installed, MariaDB
	$(PYTEST) $(ARGS)

test-all: $(VENV)/.has-test ## Run each test on both, and the slower ones too, as CI does
	QUEUETY_TEST_DATABASES=sqlite,mariadb $(PYTEST) $(ARGS)

test-mysql: $(VENV)/.has-test ## Run the tests on MySQL; QUEUETY_MYSQLD names its mysqld
	QUEUETY_TEST_DATABASES=mysql $(PYTEST) $(ARGS)

test-mysqlclient: $(VENV)/.has-mysqlclient test ## Build mysqlclient, then run the tests, Django's on that driver too

test-lowest: ## Run the tests with the lowest version that pyproject.toml allows of each dependency
	$(MAKE) VENV=$(VENV)/lowest $(VENV)/lowest/.has-lowest
	$(MAKE) VENV=$(VENV)/lowest test

test-py314: ## Run the tests on Python 3.14; PYTHON314 names it
	$(MAKE) VENV=$(VENV)/py314 PYTHON=$(PYTHON314) test

faults: $(VENV)/.has-test ## Run the fault trials that need default timings or many jobs
	QUEUETY_TEST_DATABASES=$${QUEUETY_TEST_DATABASES:-sqlite,mariadb} $(BIN)/python -m pytest -m long -s $(ARGS)

fuzz: $(VENV)/.has-test ## Run the generated tests with many new examples; QUEUETY_FUZZ_EXAMPLES says how many
	$(PYTEST) -m fuzz --hypothesis-profile fuzz --timeout 0 $(ARGS)

lint: $(VENV)/.has-dev ## Check style, types, the direction of imports and the syntax of the PHP
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	php -l queuety/compat/wordpress/bridge.php
	php -l examples/wordpress/readability.php

schema: $(VENV)/.has-core ## Write schema.sql from the table definitions
	$(BIN)/queuety install --sql > schema.sql.new && mv schema.sql.new schema.sql

soak: $(VENV)/.has-test ## Run workers under crashes and restarts, then check every run
	$(BIN)/python -m tests.soak $(ARGS)

soak-spending: $(VENV)/.has-test ## Kill workers while they spend, then check every cap
	$(BIN)/python -m tests.soak.spending $(ARGS)

bench: $(VENV)/.has-bench ## Run the benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

# Debian's own Python lacks ensurepip until python3-venv is installed; its pip can stand in.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Queuety needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV) || { $(PYTHON) -m venv --without-pip $(VENV) && $(PYTHON) -m pip --python $(BIN)/python install pip; }

$(VENV)/.has-core: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.has-test: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[test]'
	@touch $(VENV)/.has-core $@

# Pins each `name>=version` from the dependencies down to the test tools, which stay current.
# The test client of that Starlette needs httpx.
$(VENV)/.has-lowest: pyproject.toml | $(BIN)/pip
	sed -n '/^dependencies = /,/^test = /p' $< | grep -oE '"[^" ]+>=[0-9.]+' | sed 's/"//; s/>=/==/' > $(VENV)/lowest.txt
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[test]' -r $(VENV)/lowest.txt httpx
	@touch $(VENV)/.has-core $(VENV)/.has-test $@

# With this driver installed, the Django tests run on it too. Building it needs a compiler and MariaDB's headers.
$(VENV)/.has-mysqlclient: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[test-mysqlclient]'
	@touch $(VENV)/.has-core $(VENV)/.has-test $@

$(VENV)/.has-bench: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[bench]'
	@touch $(VENV)/.has-core $(VENV)/.has-test $@

$(VENV)/.has-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $(VENV)/.has-core $(VENV)/.has-test $@
