PY := .venv/bin/python
NO_SUDO = $(error `make $(MAKECMDGOALS)` needs root, and this machine has no sudo. Run it as root, or install sudo)
AS_ROOT = $(if $(shell command -v sudo),sudo --preserve-env env PYTHONDONTWRITEBYTECODE=1 HOME=/root,$(NO_SUDO))
SUDO = $(if $(filter 0,$(shell id -u)),,$(AS_ROOT))
WITH_SGLANG = $(or $(PYTHON_WITH_SGLANG),$(error Set PYTHON_WITH_SGLANG to a Python that has SGLang 0.5.23))
# What tools/testhost needs on this machine. The tests need tests/apt-packages.txt as well.
HOST_PACKAGES := systemd-container mmdebstrap debian-archive-keyring iproute2 openssh-client curl python3-venv
TEST_PACKAGES := $(HOST_PACKAGES) $(shell sed 's/#.*//' tests/apt-packages.txt)

.PHONY: help setup demo demo-down check test test-all sanity simulate faults alerts pair patchday versions vision witness fidelity pooling parsers kernels gpu bench docs format lock dist test-packages

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 12

setup: .venv/.ready ## Create .venv with Ansible and the test tools

.venv/.ready: requirements-dev.txt constraints-dev.txt
	@sh tools/setup.sh
	@touch $@

demo: ## Serve a real model from a throwaway host on this machine (root, large downloads)
	@sed 's/@PACKAGES@/$(HOST_PACKAGES)/' tools/demo-notice.txt
	@$(SUDO) sh tools/packages.sh $(HOST_PACKAGES)
	@$(MAKE) --no-print-directory --silent setup
	@$(SUDO) $(PY) -m tools.demo up
	.venv/bin/ansible-playbook site.yml -i inventories/demo

demo-down: setup ## Remove the demo host and all that it downloaded
	@$(SUDO) $(PY) -m tools.demo down

check: setup ## Lint, types and unit tests (no root, no network)
	@$(PY) -m tools.suite check $(ONLY)

test: test-packages ## Everything that CI runs (root); ONLY="molecule/smoke integration" picks parts
	@$(SUDO) $(PY) -m tools.suite test $(ONLY)

test-all: test-packages ## The same with the long tests, for which CI has no time (root)
	@$(SUDO) env PYTEST_ADDOPTS="-m ''" $(PY) -m tools.suite all $(ONLY)

sanity: setup ## ansible-test sanity on the oldest and newest ansible-core
	@$(PY) -m tools.suite sanity

simulate: setup ## 10,000 sequences on a simulated host, and on a fleet (no root); OPTIONS="--seed 7" repeats a run
	@PYTHONPATH="$(CURDIR)/collections" $(PY) -m tests.simulation $(OPTIONS)
	@PYTHONPATH="$(CURDIR)/collections" $(PY) -m tests.simulation.fleet $(OPTIONS)

faults: test-packages ## The whole fault matrix (root)
	@$(SUDO) env PATH="$(CURDIR)/.venv/bin:$$PATH" PYTHONPATH="$(CURDIR)/collections:$(CURDIR)" $(PY) tests/faults/matrix.py --all

alerts: test-packages ## The alert rules against real faults on a test host (root)
	@$(SUDO) $(PY) -m pytest -v tests/alerts

pair: test-packages ## One real model across two hosts with no route out (root, large downloads)
	@$(SUDO) $(PY) -m pytest -v tests/pair

patchday: test-packages ## Maintenance, drift and a driver's upgrade on several test hosts (root)
	@$(SUDO) $(PY) -m pytest -v tests/patchday

versions: test-packages ## Real SGLang moves to 1.0.1, back, and to VERSION= (root, large downloads)
	@$(SUDO) env VERSION="$(VERSION)" $(PY) -m pytest -v tests/versions

vision: setup ## Record a real vision model's replies to the vision gate; PYTHON_WITH_SGLANG= names an interpreter
	@PYTHONPATH="$(CURDIR)/collections" $(PY) -m tests.vision.record "$(WITH_SGLANG)"
	@$(PY) -m pytest -q tests/unit/proof/gates/test_vision.py

witness: setup ## Record a real model's token ids and forced calls, as the gates ask for them; PYTHON_WITH_SGLANG= as above
	@PYTHONPATH="$(CURDIR)/collections" $(PY) -m tests.witness.record "$(WITH_SGLANG)"
	@$(PY) -m pytest -q tests/unit/proof/gates/test_witness_recorded.py

fidelity: setup ## Record a real model's replies to the fidelity gate; PYTHON_WITH_SGLANG= as above
	@PYTHONPATH="$(CURDIR)/collections" $(PY) -m tests.fidelity.record "$(WITH_SGLANG)"
	@$(PY) -m pytest -q tests/unit/proof/gates/test_fidelity_recorded.py

pooling: setup ## Record real embedding and rerank models' replies to their gates; PYTHON_WITH_SGLANG= as above
	@PYTHONPATH="$(CURDIR)/collections" $(PY) -m tests.pooling.record "$(WITH_SGLANG)"
	@$(PY) -m pytest -q tests/unit/proof/gates/test_pooling_recorded.py

parsers: setup ## Try the choice of parsers on real SGLang; PYTHON_WITH_SGLANG= as above
	@HEARTH_PYTHON_WITH_SGLANG="$(WITH_SGLANG)" $(PY) -m pytest -q tests/parsers

kernels: setup ## Have the real compilers take an earlier build's kernels; PYTHON_WITH_SGLANG= as above
	@HEARTH_PYTHON_WITH_SGLANG="$(WITH_SGLANG)" $(PY) -m pytest -q tests/kernels

gpu: setup ## The main job on the idle GPU host of INVENTORY=; ONLY="install again" picks stages
	@INVENTORY="$(INVENTORY)" ONLY="$(ONLY)" OPTIONS="$(OPTIONS)" $(PY) -m pytest -v --tb=short tests/gpu

bench: test-packages ## The benchmarks (root); ONLY="router" picks some
	@$(SUDO) $(PY) benchmarks/run.py $(ONLY)

docs: setup ## Write the reference pages, role READMEs, defaults and gate modules from the specs
	@$(PY) -m tools.defaults
	@$(PY) -m tools.reference
	@$(PY) -m tools.gate_docs

format: setup ## Format the Python code and fix what ruff can
	.venv/bin/ruff check --fix-only .
	.venv/bin/ruff format .

lock: setup ## Pin what requirements-dev.txt needs, in constraints-dev.txt
	.venv/bin/uv pip compile --system-certs --quiet --universal --python-version 3.11 --no-annotate --no-strip-markers \
		--custom-compile-command "make lock" requirements-dev.txt -o constraints-dev.txt

dist: setup ## Build the collection's archive in dist/
	.venv/bin/ansible-galaxy collection build --force --output-path dist

test-packages:
	@$(SUDO) sh tools/packages.sh $(TEST_PACKAGES)
	@$(MAKE) --no-print-directory --silent setup
