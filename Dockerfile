# The image of every compiled step:  docker build --platform linux/amd64 -t shardsmith:0.3.0 .
# TFX's wheels are for x86-64 and need glibc 2.39, which rules out Debian 12 and Ubuntu 22.04.

# A stage of its own, so that the dependencies are installed again only when this list changes.
FROM python:3.12-trixie AS requirements
COPY pyproject.toml .
RUN python -c "import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
    extras = [project['optional-dependencies'][name] for name in 'tfx,hf,s3,gcs'.split(',')]; \
    print(*sum(extras, project['dependencies']), sep='\n')" > requirements.txt

# The full image has the compiler that pyfarmhash needs, and strip.
FROM python:3.12-trixie AS dependencies
# For a GPU: --build-arg "EXTRA_PACKAGES=tensorflow[and-cuda]"
ARG EXTRA_PACKAGES=""
COPY --from=requirements requirements.txt .
COPY requirements.lock .
# The lock also lists development tools; as constraints, it pins only what is asked for.
# TFX uses setuptools at run time, to package itself for remote Beam workers.
# Out go what compiles TensorFlow ops, and its symbol tables. The imports check the result, and leave
# bytecode for the modules in use, where pip would write it for all.
RUN set -f && python -m venv /opt/venv && . /opt/venv/bin/activate \
    && pip install --no-cache-dir --no-compile --constraint requirements.lock \
        --requirement requirements.txt setuptools $EXTRA_PACKAGES \
    && pip uninstall --yes libclang \
    && cd /opt/venv/lib/python3.12/site-packages && rm -r tensorflow/include \
    && find tensorflow tensorflow_text -type f -name '*.so*' -exec strip --strip-unneeded {} + \
    && cd / && python -c "import gcsfs, keras_hub, kfp, s3fs, tfx.v1, typer"

FROM dependencies AS package
WORKDIR /source
COPY . .
RUN /opt/venv/bin/pip install --no-deps --no-build-isolation --prefix /package .

FROM python:3.12-slim-trixie AS runtime
# Kubeflow's launcher keeps its copies in the first three, under whichever user the cluster chooses.
RUN useradd --uid 1000 --no-create-home --home-dir /tmp shardsmith \
    && mkdir -m 1777 /minio /s3 /gcs /app
# The user owns the environment, so that an image made from this one can `pip install`.
COPY --from=dependencies --chown=1000:1000 /opt/venv /opt/venv
COPY --from=package --chown=1000:1000 /package /opt/venv
# Modules copied into /app can be named by --model, --trainer, --dataset and --preprocessing-fn.
# GKE mounts the GPU's driver under /usr/local/nvidia.
ENV PATH=/opt/venv/bin:$PATH:/usr/local/nvidia/bin LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    PYTHONPATH=/app PYTHONUNBUFFERED=1 HOME=/tmp TF_ENABLE_ONEDNN_OPTS=1
WORKDIR /app
RUN python -c "from shardsmith.pipelines.demo_data import generate_demo_data as generate; generate('/opt/shardsmith/demo_data')"

# For Dataflow, Flink and Spark workers:  docker build --target beam-worker ...
# It stays root, like Beam's own image, since the boot program writes in the runner's folders.
FROM runtime AS beam-worker
COPY --from=apache/beam_python3.12_sdk:2.78.0 /opt/apache/beam /opt/apache/beam
# Otherwise Beam starts its worker in a new environment, without our packages.
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
ENTRYPOINT ["/opt/apache/beam/boot"]

FROM runtime
# A number, which Kubernetes needs for runAsNonRoot.
USER 1000:1000
# Arguments go to `shardsmith`, unless they start with Python, a shell or a program's full path.
ENTRYPOINT ["/bin/sh", "-c", "case $1 in python* | sh | bash | shardsmith | /*) exec \"$@\";; esac; exec shardsmith \"$@\"", "--"]
