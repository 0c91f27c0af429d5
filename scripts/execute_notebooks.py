"""Runs the notebooks top to bottom in one scratch folder. With --save, stores their outputs."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import nbclient
import nbformat

NOTEBOOKS = Path(__file__).resolve().parent.parent / "notebooks"


def execute(path: Path, folder: str) -> nbformat.NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=folder, timeout=900, record_timing=False, coalesce_streams=True)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if output.get("name") == "stderr" or folder in str(output) or "/tmp/" in str(output):
                print(f"{path.name}: dropped noise or a path from the output of {cell.id}")
                cell.outputs = [kept for kept in cell.outputs if kept is not output]
    return notebook


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", action="store_true")
    save = parser.parse_args().save
    with tempfile.TemporaryDirectory() as folder:
        for path in sorted(NOTEBOOKS.glob("*.ipynb")):
            notebook = execute(path, folder)
            print(f"{path.name}: ran")
            if save:
                nbformat.write(notebook, path)


if __name__ == "__main__":
    main()
