# docs/site.md describes these targets.
BIN := .venv/bin
MANAGE := $(BIN)/python manage.py
INSTALLED := .venv/.installed
WORKERS := --numprocesses=auto --maxprocesses=4 --dist=worksteal
# Exit status 3 means that rows were left for a person, as some of the sample's are meant to be.
IMPORT_SAMPLE := $(MANAGE) import_file contacts importer/crm/samples/contacts.csv || [ $$? -eq 3 ]

.PHONY: help demo serve stop test wheel newest lowest lint messages bench soak postgres chromium libreoffice migrate

help:
	@sed -n 's/^\([a-z]*\):.*## /\1|/p' Makefile | awk -F'|' '{ printf "make %-8s %s\n", $$1, $$2 }'

demo: migrate ## Import a messy sample twice
	@printf '\nFirst import of importer/crm/samples/contacts.csv\n\n'
	@$(IMPORT_SAMPLE)
	@printf '\nThe same file again\n\n'
	@$(IMPORT_SAMPLE)
	@printf '\nTo open the admin, run "make serve" and go to http://127.0.0.1:%s/admin/\n' "$${SITE_PORT:-8000}"

serve: migrate ## Run the site and a background worker until Ctrl-C
	@exec $(BIN)/python -m config.serve

stop: ## Stop the private PostgreSQL cluster
	@"$$(scripts/need python)" -m config.postgres stop

# The order of a set, like all else in a test, is the same in every run.
test wheel newest lowest: export PYTHONHASHSEED ?= 0

test: postgres chromium libreoffice ## Run the tests
	$(BIN)/pytest $(WORKERS) $(ARGS)

wheel: postgres ## Install the built package into a new site, and follow the quick start
	$(BIN)/pytest -m wheel tests/dropin $(ARGS)

newest: postgres chromium libreoffice ## Run the tests on the newest Django, if a Python for it is present
	scripts/test-newest $(WORKERS) $(ARGS)

lowest: postgres chromium libreoffice ## Run the tests on the lowest release of each dependency
	scripts/test-lowest $(WORKERS) $(ARGS)

lint: $(INSTALLED) ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

messages: $(INSTALLED) ## Update and compile the translation catalogues
	$(BIN)/python scripts/messages.py

bench: postgres ## Run the benchmarks
	$(BIN)/python -m tests.benchmarks $(ARGS)

soak: postgres ## Run the long tests under load
	$(BIN)/pytest -m soak $(ARGS)

migrate: postgres
	@echo "Migrating the database."
	@$(MANAGE) migrate --verbosity 0

postgres: $(INSTALLED)
	@scripts/need postgres

chromium: postgres  # in turn, since apt runs one at a time
	@scripts/need chromium

libreoffice: chromium
	@scripts/need libreoffice

$(INSTALLED): pyproject.toml
	@scripts/need venv
	@echo "Installing the Python packages into .venv."
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@
