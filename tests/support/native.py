"""Builds C and C++ test programs."""

import ctypes.util
from pathlib import Path

from support.product import ROOT, execute
from support.pythons import unavailable
from support.sharing import once_per_run


def build(source, folder, *flags, name=None):
    """Compiles one file as a user's release build would: optimised, with debug information."""
    source = Path(source)
    compiler = "cc" if source.suffix == ".c" else "c++"
    output = Path(folder) / (name or source.stem)
    execute(
        [compiler, "-O2", "-g", "-pthread", f"-I{ROOT}/shim/include", source, "-o", output, *flags, "-ldl"]
    )
    return output


def build_extension(source, folder, python, *flags):
    """A module for that Python, named after its file."""
    headers = execute([python, "-c", "import sysconfig; print(sysconfig.get_path('include'))"]).stdout.strip()
    return build(source, folder, "-shared", "-fPIC", f"-I{headers}", *flags, name=f"{Path(source).stem}.so")


@once_per_run
def build_once(folder, source, *flags):
    """`build_once(source, *flags)`, for a program that many tests only run."""
    return build(source, folder, *flags)


def find_library(name):
    return ctypes.util.find_library(name) or unavailable(f"lib{name}")
