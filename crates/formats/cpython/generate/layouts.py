#!/usr/bin/env python3
"""Writes one file in src/layouts for each interpreter named, from that interpreter's own headers."""

import argparse
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
DESCRIBE = """
import sys, sysconfig
print("{}.{}{}".format(*sys.version_info[:2], "t" if "t" in sys.abiflags else ""))
print(sysconfig.get_path("include"))
"""
TEMPLATE = """\
//! CPython {version}. Written by `generate/layouts.py`: do not edit.

use crate::{{Layout, Version}};

pub(super) const LAYOUT: Layout = Layout {{
{fields}}};
"""


def generate(interpreter: str, folder: Path) -> Path:
    version, headers = subprocess.check_output([interpreter, "-c", DESCRIBE], text=True).splitlines()
    with tempfile.TemporaryDirectory() as scratch:
        probe = Path(scratch) / "probe"
        includes = [f"-I{headers}", f"-I{headers}/internal/mimalloc"]
        subprocess.run(["cc", *includes, HERE / "probe.c", "-o", probe], check=True)
        fields = subprocess.check_output([probe], text=True)
    output = folder / f"v{version.replace('.', '_')}.rs"
    output.write_text(TEMPLATE.format(version=version, fields=fields))
    return output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("interpreters", nargs="+", metavar="PYTHON")
    parser.add_argument("--output", type=Path, default=HERE.parent / "src/layouts", metavar="FOLDER")
    arguments = parser.parse_args()
    for interpreter in arguments.interpreters:
        print(generate(interpreter, arguments.output))


if __name__ == "__main__":
    main()
