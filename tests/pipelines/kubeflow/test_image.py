"""What can be checked of the Dockerfile without building it, as `make test-cluster` does."""

import re
import tomllib
from pathlib import Path

from shardsmith.cli import compiling

REPOSITORY = Path(__file__).parents[3]
DOCKERFILE = (REPOSITORY / "Dockerfile").read_text()
PYPROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())


def test_the_build_context_holds_what_the_package_is_made_of():
    lines = (REPOSITORY / ".dockerignore").read_text().splitlines()
    included = {line[1:] for line in lines if line.startswith("!")}
    folders = PYPROJECT["tool"]["setuptools"]["package-dir"].values()
    assert included >= {*folders, PYPROJECT["project"]["readme"], "requirements.lock"}
    assert all((REPOSITORY / name).exists() for name in included)


def test_the_extras_exist():
    (extras,) = re.findall(r"'([\w,]+)'\.split", DOCKERFILE)
    assert set(extras.split(",")) <= PYPROJECT["project"]["optional-dependencies"].keys()


def test_workers_boot_with_the_pinned_beam():
    (version,) = re.findall(r"beam_python3\.12_sdk:(\S+)", DOCKERFILE)
    assert f"apache-beam=={version}" in (REPOSITORY / "requirements.lock").read_text().split()


def test_the_demo_data_lies_where_a_compiled_file_looks():
    assert f"generate('{compiling._DEMO_DATA}')" in DOCKERFILE
