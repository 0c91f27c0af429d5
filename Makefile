PYTHON ?= python3
BIN := .venv/bin
PACKAGES := records components pipelines cli

.PHONY: setup demo test test-slow test-loaders test-serving test-cluster lint notebook bench lock

setup: .venv/ready

.venv/ready: pyproject.toml requirements.lock scripts/setup_env.py
	@$(PYTHON) scripts/setup_env.py
	@touch $@

demo: setup
	@$(BIN)/python local_runner.py

# The files keep their order, in which the long ones come early and both workers end together.
test: setup
	HF_HUB_OFFLINE=1 $(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder -m "not slow"

.engines/bin/weed: | setup
	.tools/bin/python scripts/install_runtime.py .engines seaweedfs=4.18

test-slow: setup .engines/bin/weed
	$(BIN)/pytest -q -n 2 --dist loadfile -m slow

test-loaders:
	PYTHON=$(PYTHON) scripts/test_loaders.sh

# That of Vertex AI's prebuilt image, and the newest that conda-forge has.
LIBTENSORFLOW := .tools/libtensorflow-2.15.0 .tools/libtensorflow-2.19.1

# A generic processor is named, since a mirror may lack the marker package of this very one.
.tools/libtensorflow-%/lib/libtensorflow.so: | setup
	CONDA_OVERRIDE_ARCHSPEC=x86_64_v3 .tools/bin/python scripts/install_runtime.py \
		.tools/libtensorflow-$* "libtensorflow ==$* cpu*" python=3.12

test-serving: setup $(LIBTENSORFLOW:%=%/lib/libtensorflow.so)
	LIBTENSORFLOW="$(LIBTENSORFLOW)" $(BIN)/pytest -q tests/serving/check_cpp_loader.py

# Needs Docker or podman. CONTAINER_ENGINE chooses one, and BUILD_FLAGS go to its `build`.
test-cluster: setup
	$(BIN)/pytest -q tests/pipelines/kubeflow/in_containers.py

# mypy and import-linter find the namespace package through a link that carries its name.
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@mkdir -p .mypy_path && ln -sfn .. .mypy_path/shardsmith
	MYPYPATH=.mypy_path $(BIN)/mypy $(PACKAGES:%=-p shardsmith.%)
	PYTHONPATH=.mypy_path $(BIN)/lint-imports --no-cache

notebook: setup
	$(BIN)/jupyter lab notebooks

bench: setup .engines/bin/weed
	$(BIN)/python -m benchmarks $(ARGS)

lock:
	.tools/bin/uv pip compile -q pyproject.toml --extra all --group dev --no-header --no-annotate \
		--python-version 3.12 --python-platform x86_64-manylinux_2_39 -o requirements.lock
