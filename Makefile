# ARGS passes overrides on, as in: make figures ARGS="hydra/launcher=joblib"
PYTHON ?= python3
PORT ?= 5000
BIN := .venv/bin

.DEFAULT_GOAL := help
.PHONY: help setup figures paper test lint ui

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "  make %-8s %s\n", $$1, $$2}' Makefile

setup: .venv/.installed ## Create .venv and install the project

.venv/.installed: pyproject.toml scripts/setup.sh
	PYTHON="$(PYTHON)" sh scripts/setup.sh
	@touch $@

figures: setup ## Run every experiment whose data is at hand, at the quick size
	$(BIN)/python run.py experiment=all profile=quick $(ARGS)

paper: setup ## The same at the papers' size (hours; it resumes if stopped)
	$(BIN)/python run.py experiment=all profile=paper $(ARGS)

test: setup ## Run the tests; those on real data need OOD_DATA_DIR
	$(BIN)/python -m pytest $(ARGS)

lint: setup ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

ui: setup ## Start MLflow's viewer on loopback
	$(BIN)/python run.py ui --port $(PORT) $(ARGS)
