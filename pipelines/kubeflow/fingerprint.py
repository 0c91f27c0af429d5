"""The command of the step before ImageExampleGen: it tells the cluster's cache what has changed.

That cache sees parameters and the image's name, but not the files, the image's code or the root.
"""

from __future__ import annotations

import argparse
import hashlib
import importlib.metadata
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from ...records.converting.window import find_window
from ...records.errors import ShardsmithError, spelling_flags
from ...records.sources.options import WindowOptions


def main() -> None:
    """Writes the step's two output parameters: the fingerprint, and when the run started."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for name in ("--input_base", "--options", "--fingerprint", "--started"):
        parser.add_argument(name, required=True)
    parser.add_argument(
        "--root", default="", help="cached artifacts lie under the one of their run"
    )
    arguments, started = parser.parse_args(), time.time()
    try:
        with spelling_flags():
            options = WindowOptions.model_validate_json(arguments.options)
            source = find_window(arguments.input_base, options)
            print(*source.describe(), sep="\n")
        code = _code_fingerprint()
    except (ShardsmithError, OSError) as error:
        sys.exit(f"Error: {error}")
    fingerprint = f"data {source.fingerprint()}, code {code}, root {arguments.root}"
    for path, value in [(arguments.fingerprint, fingerprint), (arguments.started, str(started))]:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(value)


def _code_fingerprint() -> str:
    """Changes with any installed package, and with any module on PYTHONPATH, such as in /app."""
    # A package's RECORD lists the hash of each of its files.
    parts = [(found.read_text("RECORD") or "") for found in importlib.metadata.distributions()]
    for folder in filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)):
        for file in _modules(folder):
            parts.append(f"{file} {hashlib.sha256(file.read_bytes()).hexdigest()}")
    return hashlib.sha256(ascii(sorted(parts)).encode()).hexdigest()


def _modules(top: str) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(top, onerror=_unlisted):
        subfolders[:] = filter(str.isidentifier, subfolders)  # no other can be imported
        files = (Path(folder, name) for name in names if name.endswith(".py"))
        yield from filter(Path.is_file, files)


def _unlisted(error: OSError) -> None:
    """Python's own import passes over these, so such a folder holds no module."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError | PermissionError):
        raise error


if __name__ == "__main__":
    main()
