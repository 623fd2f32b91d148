PYTHON ?= python3
SEED ?= 1
BIN := .venv/bin
VOCABULARY := .cache/tiktoken/fb374d419588a4632f3f557e76b4b70aebbca790
export TIKTOKEN_CACHE_DIR := $(CURDIR)/.cache/tiktoken

REDIS := ops/install-system-package "redis-server valkey-server" redis-server redis redis

.PHONY: demo test lint bench chaos

# Without Redis the demo runs in process, and without the vocabulary it estimates.
demo: .venv/server
	-@$(REDIS)
	-@$(MAKE) --silent $(VOCABULARY)
	@$(BIN)/compactd demo

test: lint $(VOCABULARY) $(BIN)/promtool
	@$(REDIS)
	@ops/install-system-package openssl openssl openssl openssl
	@ops/install-system-package "chromium chromium-browser google-chrome" chromium chromium chromium
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/pytest -q -n 3

# BENCH names others than those of the request path, as in `make bench BENCH=soak`.
bench: .venv/dev .cache/peers/installed $(VOCABULARY)
	@$(REDIS)
	PYTHONPATH=ops $(BIN)/python -m benchmarks $(BENCH)

chaos: .venv/dev $(VOCABULARY)
	@$(REDIS)
	$(BIN)/python -m tests.chaos --seed $(SEED)

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/server .venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$(@F)]"
	@touch $@

$(VOCABULARY): | $(BIN)/python
	$(BIN)/python tests/vocabulary.py $(TIKTOKEN_CACHE_DIR)

.cache/peers/installed: ops/benchmarks/peers.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

# Debian's package would start a Prometheus server, so there the one program is only unpacked.
$(BIN)/promtool: | $(BIN)/python
	@ops/link-promtool $@
