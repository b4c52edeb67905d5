PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP ?= "$(BIN)/pip"
INSTALLED := $(VENV)/installed

export PATH := $(BIN):$(PATH)
export DVC_NO_ANALYTICS := 1

.PHONY: run test test-slow test-label-studio test-gpu test-cluster lint install lock servers

run: $(INSTALLED)
	test -e data || "$(BIN)/masksift" demo data
	test -e .git || git init --quiet
	"$(BIN)/dvc" repro
	"$(BIN)/masksift" try run

test: $(INSTALLED)
	OMP_NUM_THREADS=1 "$(BIN)/pytest" --numprocesses 2 --dist loadfile --no-loadscope-reorder -m "not slow and not label_studio"

# Long variations of what `test` covers.
test-slow: $(INSTALLED)
	OMP_NUM_THREADS=1 "$(BIN)/pytest" --numprocesses 2 -m slow

# Label Studio's libraries conflict with ours, so it gets an environment of its own.
test-label-studio: $(INSTALLED)
	test -e build/label-studio || { $(PYTHON) -m venv build/label-studio && build/label-studio/bin/pip install --quiet label-studio; }
	PATH="$(PATH):$(CURDIR)/build/label-studio/bin" "$(BIN)/pytest" -m label_studio

# On a machine with an NVIDIA GPU. DATA may name the folder of the benchmark sets.
test-gpu: $(INSTALLED)
	"$(BIN)/pytest" tests/test_gpu.py --real-gpu
	"$(BIN)/python" -m benchmarks.gpu $(DATA)

# As root. docs/architecture.md names the packages that it needs.
test-cluster: $(INSTALLED) servers
	"$(BIN)/python" -m tests.cluster.images
	CI=1 unshare --net --mount --pid --fork --kill-child --mount-proc "$(BIN)/pytest" tests/cluster

lint: $(INSTALLED)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	PYTHONPATH=. "$(BIN)/lint-imports"

install: $(INSTALLED)

# S3 and Kubernetes servers, for the tests that otherwise skip.
servers:
	test -e .servers/bin/kubelet || micromamba create --yes --quiet --prefix "$(CURDIR)/.servers" --channel conda-forge \
	    coredns etcd kubernetes-client=1.34 kubernetes-node=1.34 kubernetes-server=1.34 seaweedfs

$(INSTALLED): pyproject.toml requirements.lock
	$(PYTHON) -m venv "$(VENV)"
	VIRTUAL_ENV="$(abspath $(VENV))" $(PIP) install --quiet --constraint requirements.lock --editable ".[dev]"
	touch "$@"

# Resolves afresh in a scratch environment, to the newest versions that pyproject.toml allows.
lock:
	$(PYTHON) -m venv --clear build/lock
	build/lock/bin/pip install --quiet ".[dev]"
	build/lock/bin/pip list --format=freeze --exclude masksift --exclude pip > requirements.lock
