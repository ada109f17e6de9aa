# Any Python 3: it only installs uv, which finds or downloads the interpreter of .python-version.
PYTHON ?= python3
# A value of uv's --torch-backend. If it is empty, torch comes from the default package index.
TORCH_BACKEND ?= auto
BIN := .venv/bin
# One thread per worker: the thread pools of torch and BLAS are several times slower when they compete for cores.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile
PEERS := scvi-tools==1.5.3

BUILDER ?= docker
REGISTRY ?= localhost
TAG ?= $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
IMAGES ?= cpu cuda serving mlflow
CLUSTER_CACHE ?= /var/tmp/oncolatent-cluster

.PHONY: demo tcga train test coverage lint install lock bench images push cluster-test

demo: install
	$(BIN)/oncolatent pull --simulated-only
	$(BIN)/oncolatent run --workspace workspace-demo

# Downloads 331 MB from Xena, or from a mirror with `make tcga MIRROR=URL`.
tcga: install
	$(BIN)/oncolatent retrain --source xena $(if $(MIRROR),--mirror '$(MIRROR)')

train: install
	$(BIN)/oncolatent pull
	$(BIN)/oncolatent run --data data

test: install
	$(PYTEST)

coverage: install
	$(PYTEST) --cov

# The compared libraries get a separate environment that extends .venv, so that the tests cannot import them.
bench: install .venv/peers/installed
	.venv/peers/bin/python -m benchmarks.suite $(BENCH)

.venv/peers/installed: .venv/installed
	$(BIN)/python -m venv --clear .venv/peers
	$(BIN)/python -c 'import site; print(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")' \
		> "$$(.venv/peers/bin/python -c 'import site; print(site.getsitepackages()[0])')/product.pth"
	.venv/peers/bin/python -m pip install --quiet $(PEERS)
	touch $@

images:
	for target in $(IMAGES); do \
		$(BUILDER) build $(BUILD_FLAGS) --file infra/images/Dockerfile --target $$target \
			$(if $(PLATFORM),--platform $(PLATFORM)) --tag $(REGISTRY)/oncolatent-$$target:$(TAG) . || exit; \
	done

# The architecture of the cluster's nodes. `make images` builds for this machine's.
push: PLATFORM ?= linux/amd64
push: $(if $(filter file,$(origin REGISTRY)),,images)
	$(if $(filter file,$(origin REGISTRY)),$(error Specify a registry: make push REGISTRY=HOST/PATH))
	@for target in $(IMAGES); do sh infra/images/push.sh $(BUILDER) $(REGISTRY)/oncolatent-$$target:$(TAG) || exit; done

# Tests the images and manifests against real servers on loopback. docs/cluster.md lists the requirements.
cluster-test: install
	bash tests/cluster/install.sh $(CLUSTER_CACHE)
	CLUSTER_CACHE=$(CLUSTER_CACHE) CONTAINERS_STORAGE_CONF=$(CLUSTER_CACHE)/storage.conf $(BIN)/pytest tests/cluster

# mypy and the import linter cannot follow the mapping of four directories into one package, so they check a copy.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf .venv/lint && mkdir .venv/lint
	cp -R src/oncolatent .venv/lint/ && cp -R components pipelines serving .venv/lint/oncolatent/
	MYPYPATH=.venv/lint $(BIN)/mypy -p oncolatent
	PYTHONPATH=.venv/lint $(BIN)/lint-imports

install: .venv/installed

.venv/installed: requirements.lock pyproject.toml .python-version
	PYTHON='$(PYTHON)' TORCH_BACKEND='$(TORCH_BACKEND)' sh infra/install.sh
	touch $@

# uv.lock records the package index's URL, so only its export is kept.
lock:
	$(BIN)/uv lock --upgrade
	$(BIN)/uv export --quiet --frozen --no-emit-project --all-extras --all-groups --prune torch -o requirements.lock
	rm uv.lock
