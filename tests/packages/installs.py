"""Each way to install gives a working leakscan. scripts/test-packages runs this file."""

import json
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from support import native, pythons
from support.product import PROCESSOR, PROGRAMS, ROOT, blamed, execute, line_of

LEAK = PROGRAMS / "views/leak.c"
JOB = PROGRAMS / "views/job.py"
VERSIONS = [f"3.{minor}" for minor in range(6, 16)]
# One folder for all builds, so that each dependency is compiled once for each target.
BUILDING = {"env": {"CARGO_TARGET_DIR": os.environ.get("CARGO_TARGET_DIR", ROOT / "target")}, "timeout": 3000}


def virtual_environment(folder, base=sys.executable):
    execute([base, "-m", "venv", folder / "venv"])
    return folder / "venv/bin"


def check_blame(tool, folder, source, mark):
    report = json.loads(execute([tool, "report", "trace.bin", "--format", "json"], cwd=folder).stdout)
    assert report["verdict"] == "growing"
    assert blamed(report["findings"][0]) == line_of(source, mark)
    (folder / "trace.bin").unlink()


def check_binary(tool, folder):
    """Records under `run` and under a bare preload, with a home folder that cannot be written."""
    host = native.build(LEAK, folder)
    # Not even root can make a folder under a file.
    homeless = {"HOME": LEAK, "XDG_CACHE_HOME": "", "TMPDIR": folder, "PATH": os.defpath}
    execute([tool, "run", host], env=homeless, cwd=folder)
    check_blame(tool, folder, LEAK, "leak")
    shim = execute([tool, "shim-path"], env=homeless, cwd=folder).stdout.strip()
    assert ROOT not in Path(shim).resolve().parents
    execute([host], env={**homeless, "LD_PRELOAD": shim}, cwd=folder)
    check_blame(tool, folder, LEAK, "leak")


def check_package(programs, folder):
    execute([programs / "leakscan", "run", programs / "python", JOB], cwd=folder)
    check_blame(programs / "leakscan", folder, JOB, "large")


@pytest.fixture(scope="module")
def wheel():
    shutil.rmtree(ROOT / "dist", ignore_errors=True)
    execute([ROOT / "scripts/wheel"], **BUILDING)
    [built] = (ROOT / "dist").glob("*.whl")
    return built


@pytest.mark.parametrize("source", [ROOT, f"git+file://{ROOT}"], ids=["checkout", "git"])
def test_pip_builds_it(source, tmp_path):
    programs = virtual_environment(tmp_path)
    execute([programs / "pip", "install", source], cwd=tmp_path, **BUILDING)
    check_binary(programs / "leakscan", tmp_path)
    check_package(programs, tmp_path)


def test_cargo_installs_it_from_git(tmp_path):
    install = ["cargo", "install", "--locked", "--git", f"file://{ROOT}", "leakscan", "--root", tmp_path]
    execute(install, cwd=tmp_path, **BUILDING)
    check_binary(tmp_path / "bin/leakscan", tmp_path)


def test_the_wheel_is_whole_and_needs_only_glibc_2_17(wheel, tmp_path):
    assert re.search(rf"-py3-none-.*manylinux2014_{PROCESSOR}", wheel.name)
    zipfile.ZipFile(wheel).extractall(tmp_path)
    assert (tmp_path / "leakscan/include/leakscan.h").read_text() == (
        ROOT / "shim/include/leakscan.h"
    ).read_text()
    [tool] = tmp_path.glob("*.data/scripts/leakscan")
    shim = tmp_path / "leakscan/libleakshim.so"
    assert shim.read_bytes() in tool.read_bytes(), "the embedded shim is the one that is checked here"
    for binary in (tool, shim):
        needs = execute(["readelf", "--version-info", binary]).stdout
        assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", needs)) <= 17
        # A function that glibc 2.17 lacks would be left undefined, without a version.
        imports = execute(["nm", "--dynamic", "--undefined-only", binary]).stdout
        assert re.findall(r" U ([^@\n]+)$", imports, re.MULTILINE) == []


def test_the_wheel_gives_a_binary_and_a_pytest_plugin(wheel, tmp_path):
    programs = virtual_environment(tmp_path)
    execute([programs / "pip", "install", wheel, "pytest"])
    check_binary(programs / "leakscan", tmp_path)
    [shim] = programs.parent.glob("lib/*/site-packages/leakscan/libleakshim.so")
    execute([tmp_path / "leak"], env={"LD_PRELOAD": shim, "PATH": programs}, cwd=tmp_path)
    check_blame(programs / "leakscan", tmp_path, LEAK, "leak")
    (tmp_path / "test_empty.py").write_text("def test_empty(): pass\n")
    assert re.search("plugins:.*leakscan", execute([programs / "pytest"], cwd=tmp_path).stdout)


@pytest.mark.parametrize("version", VERSIONS)
def test_the_wheel_works_on(version, wheel, tmp_path):
    programs = virtual_environment(tmp_path, pythons.interpreter(version))
    if version == "3.6":  # Its own pip is older than manylinux2014.
        execute([programs / "pip", "install", "--upgrade", "pip"])
    execute([programs / "pip", "install", "--no-index", wheel])
    check_package(programs, tmp_path)
