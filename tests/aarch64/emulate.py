"""Runs the tests of plan.toml on emulated machines, and fails unless each ran and passed."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import tomllib
from machine import Machine
from support import pythons
from support.product import ROOT

PLAN = tomllib.loads(Path(__file__).with_name("plan.toml").read_text())
KERNELS = {"4k": "boot/vmlinuz-*-arm64", "16k": "boot/vmlinuz-*-arm64-16k"}
TIMEOUT_SECONDS = 3600
# That of the machine's own Python.
VERSION = pythons.TORCH_PYTHON


@dataclass
class UnitTests:
    crate: Path
    program: Path

    def is_among(self, folders: list[str]) -> bool:
        return any(self.crate.is_relative_to(ROOT / folder) for folder in folders)


@dataclass
class Boot:
    """What one machine runs."""

    name: str
    kernel: str
    tests: list[str]
    units: list[UnitTests] = field(default_factory=list)
    is_hardened: bool = False


def fetch_packages(root: Path) -> None:
    """Fills the machine's cache, since it has no network."""
    python = pythons.interpreter(VERSION)
    pythons.CACHE = root / "root/.cache/leakscan-tests"
    os.environ.update(CONDA_SUBDIR="linux-aarch64", CONDA_OVERRIDE_GLIBC="2.41")
    for version in PLAN["pythons"]:
        pythons.conda_python(version)
    folders = [pythons.torch_for_aarch64(), root / "usr/lib/python3", root / f"usr/lib/python{VERSION}"]

    def compile_bytecode(marker: Path) -> None:
        """The machine would take minutes. Some files are not meant to compile, so the status says nothing."""
        command = [
            python,
            "-m",
            "compileall",
            "-qq",
            "-s",
            root,
            "-p",
            "/",
            "-x",
            "/testing/|/tests?/",
            *folders,
        ]
        subprocess.run(command, capture_output=True, check=False)
        marker.mkdir()

    pythons.cached("bytecode", compile_bytecode)


def built_unit_tests(build: Path) -> list[UnitTests]:
    built = map(json.loads, (build / "unit-tests.json").read_text().splitlines())
    programs = (it for it in built if it.get("executable") and it["profile"]["test"])
    return [UnitTests(Path(it["manifest_path"]).parent, Path(it["executable"])) for it in programs]


def run_without_kernel(root: Path, units: list[UnitTests]) -> list[str]:
    """Returns the programs that failed."""
    failed = []
    for unit in units:
        command = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", root, unit.program, "-q"]
        done = subprocess.run(command, cwd=unit.crate, capture_output=True, text=True, errors="replace")
        print(f"===== {unit.program.name} ====={done.stdout.rstrip()}\n{done.stderr}", flush=True)
        failed += [unit.program.name] * (done.returncode != 0)
    return failed


def run_on_machine(root: Path, build: Path, boot: Boot) -> list[str]:
    """Returns what failed, or was not run."""
    [kernel] = root.glob(KERNELS[boot.kernel]) if boot.kernel in KERNELS else [Path(boot.kernel).resolve()]
    folders = [ROOT] if build.is_relative_to(ROOT) else [ROOT, build.parent]
    log = build / f"{boot.name}.log"
    print(f"Starting the machine {boot.name}. Its console is in {log}.", flush=True)
    with tempfile.TemporaryDirectory() as name, log.open("wb") as console:
        output = Path(name)
        pytest = ["python3", "-m", "pytest", "-v", "-p", "no:cacheprovider", "--color=no", "--timeout=1800"]
        commands = [
            ["export", "HOME=/root", "LANG=C.UTF-8", "CI=1", f"CARGO_TARGET_DIR={build}"],
            ["ldconfig"],
            ["uname", "-rm"],
            ["getconf", "PAGESIZE"],
        ]
        lines = [shlex.join(command) for command in commands]
        for unit in boot.units:
            steps = [
                ["cd", unit.crate],
                ["env", f"TMPDIR={output}", unit.program, "-q"],
                ["touch", output / unit.program.name],
            ]
            lines.append(" && ".join(shlex.join(map(str, step)) for step in steps))
        lines.append(shlex.join(["cd", str(ROOT)]))
        pytest += ["--durations=20", f"--basetemp={output}/tests", f"--junitxml={output}/results.xml"]
        lines.append(shlex.join([*pytest, *boot.tests]))
        Machine(root, kernel, folders, output, boot.is_hardened).run(
            "\n".join(lines), console, TIMEOUT_SECONDS
        )
        print(f"===== {boot.name} =====\n{log.read_text(errors='replace')}", flush=True)
        failed = [unit.program.name for unit in boot.units if not (output / unit.program.name).exists()]
        return [f"{name} ({boot.name})" for name in failed + failures_in(output / "results.xml", boot.tests)]


def failures_in(results: Path, wanted: list[str]) -> list[str]:
    """A test that was skipped has failed, and so has one that was asked for and is not in the results."""
    cases = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
    names = [f"{case.get('classname').replace('.', '/')}.py::{case.get('name')}" for case in cases]
    failed = [name for name, case in zip(names, cases, strict=True) if len(case) > 0]
    asked = (test for test in wanted if test.startswith("tests/"))
    missing = [f"{test} was not run" for test in asked if not any(name.startswith(test) for name in names)]
    return failed + missing + ["no test was run"] * (not cases)


def planned_boots(units: list[UnitTests]) -> list[Boot]:
    boots = []
    for name, machine in PLAN["machines"].items():
        tests = [f"tests/{test}" for subject in machine["subjects"] for test in PLAN["subjects"][subject]]
        own = [unit for unit in units if unit.is_among(machine["crates"])]
        unbuilt = [it for it in machine["crates"] if not any(unit.is_among([it]) for unit in own)]
        if unbuilt:
            sys.exit(f"FAILED: no unit tests were built in {', '.join(unbuilt)}")
        boots.append(Boot(name, machine["kernel"], tests, own, machine.get("is_hardened", False)))
    return boots


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--root", type=Path, required=True, help="the machine's files")
    parser.add_argument("--build", type=Path, required=True, help="the folder with release/leakscan")
    parser.add_argument("--kernel", default="4k", help="4k, 16k, or the file of another kernel")
    parser.add_argument(
        "--hardened", action="store_true", help="sign return addresses, and allow memory tagging and SVE"
    )
    options, tests = parser.parse_known_args()
    fetch_packages(options.root)
    units = [] if tests else built_unit_tests(options.build)
    chosen = Boot(f"chosen-{Path(options.kernel).name}", options.kernel, tests, [], options.hardened)
    boots = [chosen] if tests else planned_boots(units)
    others = [unit for unit in units if not any(unit in boot.units for boot in boots)]
    with ThreadPoolExecutor(max(2, len(os.sched_getaffinity(0)))) as pool:
        runs = [pool.submit(run_on_machine, options.root, options.build, boot) for boot in boots]
        runs.append(pool.submit(run_without_kernel, options.root, others))
    sys.exit("\n".join(f"FAILED: {name}" for run in runs for name in run.result()) or 0)


if __name__ == "__main__":
    main()
