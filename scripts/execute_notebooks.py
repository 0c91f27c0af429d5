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
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if "outputs" in cell:
            cell.outputs = [output for output in cell.outputs if _is_for_readers(output)]
    return notebook


def _is_for_readers(output: nbformat.NotebookNode) -> bool:
    """Not a log, a script of Beam's, a progress bar, or a text with a scratch folder's path."""
    data = output.get("data", {})
    texts = str([output.get("text"), data.get("text/plain"), data.get("text/html")])
    is_noise = output.get("name") == "stderr" or "application/javascript" in data
    is_bar = data.get("text/plain") in ("Output()", "")
    return not (is_noise or is_bar) and tempfile.gettempdir() + "/" not in texts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", action="store_true")
    parser.add_argument("paths", nargs="*", type=Path, help="all of them unless given")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for path in options.paths or sorted(NOTEBOOKS.glob("*.ipynb")):
            notebook = execute(path, folder)
            print(f"{path.name}: ran")
            if options.save:
                nbformat.write(notebook, path)


if __name__ == "__main__":
    main()
