#!/usr/bin/env bash
# Tests PyTorch's and Grain's loaders in an environment of their own, which has no TensorFlow.
set -euo pipefail
cd "$(dirname "$0")/.."

environment=${LOADERS_ENV:-.tools/loaders}
[ -d "$environment" ] || "${PYTHON:-python3}" -m venv "$environment"
"$environment/bin/pip" install -q torch==2.13.0 grain pytest \
  fsspec google-crc32c imagecodecs numpy pillow protobuf pyarrow xxhash

# Python finds the package through a link that carries its name.
mkdir -p "$environment/path"
ln -sfn "$PWD" "$environment/path/shardsmith"
PYTHONPATH=$(cd "$environment/path" && pwd) \
  "$environment/bin/pytest" -q --noconftest tests/loaders/check_loaders.py
