import json
import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from shardsmith.cli.app import build_app

ROOT = Path(__file__).resolve().parents[2]


def shardsmith(*arguments, cwd=ROOT):
    command = [sys.executable, "-m", "shardsmith.cli", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def invoke(*arguments):
    """The command within this process, which spares its imports. A traceback fails the test."""
    return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)


def run(output, *arguments, exit_code=0, pretrained=False):
    """The summary of a run that must finish, with what it printed under "terminal".

    Unless `pretrained`, nothing is downloaded.
    """
    arguments += () if pretrained else ("--backbone", "none")
    done = shardsmith("run", "--output", output, *arguments)
    assert (done.returncode, done.stderr) == (exit_code, "")
    return json.loads((output / "summary.json").read_text()) | {"terminal": done.stdout}


def rerun_steps(summary):
    return {name for name, step in summary["steps"].items() if not step["cached"]}
