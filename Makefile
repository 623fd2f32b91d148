PYTHON ?= python3
BIN := .venv/bin
VOCABULARY := .cache/tiktoken/fb374d419588a4632f3f557e76b4b70aebbca790
export TIKTOKEN_CACHE_DIR := $(CURDIR)/.cache/tiktoken

REDIS := ops/install-system-package "redis-server valkey-server" redis-server redis redis

.PHONY: demo test lint

# Without Redis the demo runs in process, and without the vocabulary it estimates.
demo: .venv/server
	-@$(REDIS)
	-@$(MAKE) --silent $(VOCABULARY)
	@$(BIN)/compactd demo

test: lint $(VOCABULARY)
	@$(REDIS)
	$(BIN)/pytest -q -n 2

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
