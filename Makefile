PYTHON ?= python3
# A Python that is named on the command line gets an environment of its own.
VENV ?= $(if $(filter command line,$(origin PYTHON)),.tools/venv-$(notdir $(PYTHON)),.venv)
GROUP := dev
BIN := $(abspath $(VENV))/bin
PIP := pip==26.3.1
EXTRAS := .[lsp,openai,svcs,temporal,watch]
EXAMPLES := $(dir $(wildcard generated_examples/*/pyproject.toml))
TEMPORAL := $(or $(shell command -v temporal),$(abspath .tools/temporal/bin/temporal))
POSTGRES := $(or $(shell command -v postgres),$(abspath .tools/postgres/bin/postgres))
AG_UI_CLIENT := .tools/ag-ui/node_modules/@ag-ui/client
PYTHON_314 := $(or $(shell command -v python3.14),$(abspath .tools/python3.14/bin/python3.14))
NEEDED_PYTHON := $(if $(filter python3.14,$(PYTHON)),$(PYTHON_314))
# The tests whose subject differs between versions of Python: annotations, syntax and imports.
VERSION_TESTS := $(addprefix tests/,core/decorators/test_type_hints.py core/discovery/test_discovery.py \
	core/discovery/test_importable.py core/decorators/test_decorators.py core/runtime/graph/test_values.py \
	core/runtime/graph/test_exact_values.py codegen/scan/test_limits.py codegen/scan/test_syntax.py \
	codegen/scan/test_lambdas.py)
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
WITH_TEMPORAL := PATH="$(dir $(TEMPORAL)):$$PATH"

.PHONY: demo demo-temporal devui test test-temporal lint format docs bench test-oldest
.PHONY: test-postgres test-web test-python3.14 test-version

demo: $(VENV)/.installed
	@$(BIN)/needlr-gen generate $(EXAMPLES)
	@cd generated_examples/support_desk && $(BIN)/python -m support_desk
	@cd generated_examples/code_review && $(BIN)/python -m code_review
	@cd generated_examples/content_pipeline && $(BIN)/python -m content_pipeline
	@cd generated_examples/research && $(BIN)/python -m research

demo-temporal: $(VENV)/.installed $(TEMPORAL)
	@cd generated_examples/durable && $(WITH_TEMPORAL) $(BIN)/python -m durable

# DevUI is a pre-release with many dependencies, so it has an environment of its own.
devui:
	$(MAKE) VENV=.tools/devui GROUP=devui .tools/devui/.installed
	.tools/devui/bin/python generated_examples/dev_ui.py

# Many tests start Python. With PYTHONDONTWRITEBYTECODE, each would compile the sources again.
test: lint
	$(BIN)/python -m compileall -q needlr_core needlr_codegen
	$(BIN)/needlr-gen check --strict $(EXAMPLES)
	$(BIN)/pytest -q $(addsuffix tests,$(EXAMPLES)) -o pythonpath='$(EXAMPLES)' \
		$(addprefix --needlr-cov-path=,$(EXAMPLES)) --needlr-cov-fail-under=100
	$(BIN)/pytest -n auto

# The tests start and stop their own servers.
test-temporal: $(VENV)/.installed $(TEMPORAL)
	$(WITH_TEMPORAL) $(BIN)/pytest -m temporal -n 2

test-postgres: $(VENV)/.installed $(POSTGRES)
	PATH="$(dir $(POSTGRES)):$$PATH" $(BIN)/pytest -m 'postgres and not web' -n 2

test-web: $(VENV)/.installed $(POSTGRES) $(AG_UI_CLIENT)
	$(if $(shell command -v chromium),,$(error Put chromium on PATH))
	$(BIN)/python -m compileall -q needlr_core needlr_codegen
	PATH="$(dir $(POSTGRES)):$$PATH" $(BIN)/pytest -m web -n 2

test-python3.14:
	$(MAKE) PYTHON=python3.14 test-version

test-version: $(VENV)/.installed
	$(BIN)/python -m compileall -q needlr_core needlr_codegen
	$(BIN)/pytest -n 2 $(VERSION_TESTS)

lint: $(VENV)/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy $(foreach example,$(EXAMPLES),$(example)$(notdir $(example:/=)))
	$(BIN)/lint-imports

format: $(VENV)/.installed
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

docs: $(VENV)/.installed
	$(BIN)/python -m needlr_codegen.cli.explain > docs/rules.md

bench:
	@$(MAKE) --silent VENV=.tools/bench GROUP=bench EXTRAS='.[lsp,web]' .tools/bench/.installed
	.tools/bench/bin/python -m tests.benchmarks $(SUITES)

test-oldest:
	$(MAKE) VENV=.tools/oldest .tools/oldest/.installed
	.tools/oldest/bin/pip install --quiet agent-framework-core==1.26.0 click==8.2.0 \
		jinja2==3.1.6 libcst==1.8.6 agent-framework-openai==1.18.2 svcs==25.1.0 \
		temporalio==1.38.0 watchfiles==1.1.0 pygls==3.0.0
	.tools/oldest/bin/pytest -n auto

$(VENV)/.installed: pyproject.toml | $(NEEDED_PYTHON)
	$(or $(NEEDED_PYTHON),$(PYTHON)) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(PIP)
	$(BIN)/python -m pip install --quiet --editable '$(EXTRAS)' --group $(GROUP)
	@touch $@

$(TEMPORAL):
	$(if $(CONDA),,$(error Put Temporal's CLI on PATH, or micromamba, mamba or conda to install it))
	$(CONDA) create --quiet --yes --prefix $(abspath .tools/temporal) \
		--override-channels --channel conda-forge temporalio-cli

$(POSTGRES):
	$(if $(CONDA),,$(error Put postgres on PATH, or micromamba, mamba or conda to install it))
	$(CONDA) create --quiet --yes --prefix $(abspath .tools/postgres) \
		--override-channels --channel conda-forge postgresql

$(AG_UI_CLIENT):
	$(if $(shell command -v npm),,$(error Put Node.js and npm on PATH))
	npm install --prefix .tools/ag-ui --no-package-lock --no-audit --no-fund --ignore-scripts \
		@ag-ui/client@1.0.5

$(PYTHON_314):
	$(if $(CONDA),,$(error Put python3.14 on PATH, or micromamba, mamba or conda to install it))
	$(CONDA) create --quiet --yes --prefix $(abspath .tools/python3.14) \
		--override-channels --channel conda-forge python=3.14
