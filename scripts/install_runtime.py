"""Installs conda-forge packages into a folder; with --glibc, on their own glibc 2.39."""

from __future__ import annotations

import argparse
import asyncio
import shutil
import subprocess
from pathlib import Path

import rattler


async def install(prefix: Path, packages: list[str]) -> None:
    machine = rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env())
    solution = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
    await rattler.install(solution, target_prefix=prefix, show_progress=False)


def link_to_own_glibc(prefix: Path) -> None:
    libraries = prefix / "x86_64-conda-linux-gnu/sysroot/lib64"
    python = prefix / "bin/python3.12"
    # The installed file is a hard link into a shared cache, so patch a copy.
    patched = shutil.copy(python, prefix / "bin/python3.12.patched")
    loader = ["--set-interpreter", f"{libraries}/ld-linux-x86-64.so.2"]
    search_path = ["--force-rpath", "--set-rpath", f"{libraries}:{prefix}/lib"]
    # Otherwise TensorFlow loads the system's older libstdc++ first, and TFDV fails to import.
    newer_libstdcxx = ["--force-rpath", "--add-needed", "libstdc++.so.6"]
    for options in (loader + search_path, newer_libstdcxx):
        subprocess.run([prefix / "bin/patchelf", *options, patched], check=True)
    Path(patched).replace(python)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("packages", nargs="+")
    parser.add_argument("--glibc", action="store_true")
    arguments = parser.parse_args()
    prefix = arguments.prefix.resolve()
    newer_glibc = ["sysroot_linux-64=2.39", "libstdcxx", "patchelf"] if arguments.glibc else []
    asyncio.run(install(prefix, [*arguments.packages, *newer_glibc]))
    if arguments.glibc:
        link_to_own_glibc(prefix)


if __name__ == "__main__":
    main()
