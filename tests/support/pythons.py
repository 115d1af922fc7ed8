"""Interpreters and cached virtual environments."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from support.product import PROCESSOR

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "leakscan-tests"
UV = Path(sys.executable).with_name("uv")

VERSIONS = (*(f"3.{minor}" for minor in range(6, 16)), "3.13t", "3.14t")
TORCH_PYTHON = "3.13"

# Every framework test shares this one environment, so that CI installs it once.
FRAMEWORKS = (
    "accelerate",
    "keras==3.16.0",
    "lightning",
    "numpy==2.4.6",
    "pillow",
    "scipy",
    "tensorflow-cpu==2.22.0" if PROCESSOR == "x86_64" else "tensorflow==2.22.0",
    "torch==2.16.0",
    "torchdata",
    "transformers",
)


def unavailable(what):
    """CI must have everything. Elsewhere the test is skipped, and the summary names what is missing."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"could not get {what}")


def cached(name, make):
    """A folder under the cache that `make` fills once, however many tests ask at a time."""
    folder = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            (folder / "ready").touch()
    return folder


def conda(name, *packages):
    """A prefix with those packages from conda-forge."""

    def make(prefix):
        create = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages]
        if not shutil.which("micromamba") or subprocess.run(create, stdout=subprocess.DEVNULL).returncode:
            unavailable(f"{name} from conda-forge, which needs micromamba")

    return cached(name, make)


def go():
    """The `go` command. Later releases compile their tools on first use."""
    return conda("go", "go-nocgo=1.24") / "bin/go"


def interpreter(version):
    """CPython "3.11" or free-threaded "3.13t": the running one, pyenv's, or else conda-forge's."""
    if version == "{}.{}".format(*sys.version_info):
        return Path(sys.base_prefix) / f"bin/python{version}"
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for found in pyenv.glob(f"versions/{version}.*[0-9]/bin/python"):
        return found
    return conda_python(version)


def conda_python(version):
    packages = [f"python={version.rstrip('t')}"] + (["python-freethreading"] if version.endswith("t") else [])
    return conda(f"python-{version}", *packages) / "bin/python"


def environment(*packages, version=None):
    """The interpreter of a virtual environment with those packages."""
    base = interpreter(version or "{}.{}".format(*sys.version_info))

    def make(home):
        python = home / "bin/python"
        if version in ("3.6", "3.7"):  # uv needs 3.8
            subprocess.run([base, "-m", "venv", home], check=True)
            subprocess.run([python, "-m", "pip", "install", "-q", "--upgrade", "pip"], check=True)
            install = [python, "-m", "pip", "install", "-q", "--no-compile", "--prefer-binary"]
        else:
            subprocess.run([base, "-m", "venv", "--without-pip", home], check=True)
            install = [UV, "pip", "install", "-q", "--python", python]
        if packages:
            subprocess.run([*install, *packages], check=True)

    key = hashlib.sha256(repr((str(base), sorted(packages))).encode()).hexdigest()[:12]
    return cached(f"env-{key}", make) / "bin/python"


def frameworks():
    """An interpreter with Keras, TensorFlow, PyTorch, Lightning and Transformers."""
    return environment(*FRAMEWORKS)


def servers():
    """An interpreter with uvicorn, gunicorn, FastAPI, Flask and Django."""
    return environment("django", "fastapi", "flask", "gunicorn", "httptools", "uvicorn", "uvicorn-worker")


def torch_for_aarch64():
    """A folder for PYTHONPATH with PyTorch for TORCH_PYTHON. Later releases need gigabytes of CUDA."""
    target = ["--python-platform", "aarch64-manylinux_2_28", "--python-version", TORCH_PYTHON]

    def make(folder):
        install = [UV, "pip", "install", "-q", "--python", sys.executable, *target, "--target", folder]
        subprocess.run([*install, "torch==2.10.0"], check=True)

    return cached("torch-2.10-aarch64", make)
