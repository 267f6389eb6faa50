PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
PROGRAMS := tests/agent_clis
PROMPTFOO := benchmarks/promptfoo

# Otherwise pytest rewrites every module's assertions again, in each worker of each run.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint docs benchmark bytecode clean

demo: .venv/.demo
	@$(BIN)/liftcheck demo

# The tests have no network, so the embedded model and the agent CLIs are fetched first.
test: .venv/.dev .venv/.model $(PROGRAMS)/node_modules/.installed bytecode
	$(BIN)/pytest --numprocesses auto --dist worksteal $(ARGS)

quick: .venv/.dev bytecode
	$(BIN)/pytest --numprocesses auto --dist worksteal -m 'not loopback_only' $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/python scripts/write_reference.py

# Each side is measured as users install it: the test tools would slow liftcheck's start, and the
# peers' pins would move ours.
benchmark: .venv/.dev .venv-plain/.installed .venv-peers/.installed $(PROMPTFOO)/node_modules/.installed bytecode
	$(BIN)/python benchmarks/speed.py --liftcheck .venv-plain/bin/liftcheck --peers .venv-peers/bin/python $(ARGS)
	$(BIN)/python benchmarks/repository.py

# An ordinary install does this. Without it, PYTHONDONTWRITEBYTECODE slows every start.
bytecode: | $(BIN)/python
	@$(BIN)/python -m compileall -q src

clean:
	rm -rf .venv .venv-plain .venv-peers $(PROGRAMS)/node_modules $(PROMPTFOO)/node_modules

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "liftcheck needs Python 3.11 or newer; name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[local]'
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[local,cluster,dev]'
	@touch $@ .venv/.demo

.venv/.model: | .venv/.dev
	$(BIN)/python tests/support/fetch_model.py
	@touch $@

$(PROGRAMS)/node_modules/.installed: $(PROGRAMS)/package.json
	@if command -v npm >/dev/null; then \
		(cd $(PROGRAMS) && npm install --no-audit --no-fund) && touch $@; \
	else echo "npm is missing, so the tests of the agent CLIs will be skipped."; fi

.venv-plain/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-plain
	.venv-plain/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e .
	@touch $@

.venv-peers/.installed: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --disable-pip-version-check -r benchmarks/peers.txt
	@touch $@

$(PROMPTFOO)/node_modules/.installed: $(PROMPTFOO)/package.json
	cd $(PROMPTFOO) && npm install --no-audit --no-fund
	@touch $@
