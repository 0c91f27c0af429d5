"""Installs the project the way its users do, outside the checkout."""

import json
import subprocess
import sys

import pytest

from .components.running import write_pairs
from .pipelines.command import ROOT

pytestmark = pytest.mark.slow
UV = ROOT / ".tools/bin/uv"


def install(folder, python, requirement, *options):
    subprocess.run([UV, "venv", "-q", "--python", python, folder / "env"], check=True)
    command = [UV, "pip", "install", "-q", "--python", folder / "env", requirement, *options]
    subprocess.run(command, check=True)
    return lambda *arguments: subprocess.run(
        [folder / "env/bin/shardsmith", *arguments], cwd=folder, capture_output=True, text=True
    )


def test_a_wheel_with_tfx_runs_the_pipeline(tmp_path):
    subprocess.run([UV, "build", "-q", "--out-dir", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    pins = ["--constraint", ROOT / "requirements.lock"]
    shardsmith = install(tmp_path, sys.executable, f"{wheel}[tfx]", *pins)
    done = shardsmith("run", "--size", "16", "--steps", "2", "--allow=no_better_than_guessing")
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "out/summary.json").read_text())["pushed"]


def test_the_base_install_converts_and_says_what_run_needs(tmp_path):
    own_python = ROOT / ".tools/bin/python"
    version = subprocess.check_output([own_python, "-V"], text=True)
    python = own_python if " 3.11." in version else sys.executable
    shardsmith = install(tmp_path, python, f"git+{ROOT.as_uri()}")
    write_pairs(tmp_path / "data")
    assert shardsmith("convert", "data", "records").returncode == 0
    assert shardsmith("verify", "records").returncode == 0
    summary = json.loads(shardsmith("inspect", "records", "--json").stdout)
    assert summary["splits"] == {"train": 5, "eval": 2}
    assert shardsmith("inspect", "records", "--html", "gallery.html").returncode == 0
    refused = shardsmith("run", "--data", "data")
    assert refused.returncode == 1 and "[tfx]" in refused.stderr
