"""gVisor, the sandbox of several ML clouds and CI services."""

import json
import os
import shlex
import shutil

import pytest

from support.product import LEAKSCAN, SHIM, execute
from support.pythons import unavailable


def in_sandbox(folder, argv, **options):
    """Runs a command with no network. What it writes to files is gone afterwards."""
    if not shutil.which("runsc"):
        unavailable("runsc")
    rootless = ["--rootless"] * (os.geteuid() != 0)
    sandbox = ["runsc", "--network=none", f"--root={folder}/runsc", *rootless, "do", "--quiet"]
    # It needs ptrace and namespaces, which no package can give a machine that forbids them.
    probe = execute([*sandbox, "true"], cwd=folder, input="", status=None)
    if probe.returncode:
        pytest.skip(f"gVisor does not start on this machine: {probe.stderr.strip()}")
    return execute([*sandbox, *argv], cwd=folder, input="", **options)


def record_in_sandbox(folder, argv, bare):
    """The report on a job that prints nothing, and the job's exit status."""
    start = ["env", f"LD_PRELOAD={SHIM}"] if bare else [LEAKSCAN, "run"]
    script = f'"$@"; status=$?; {shlex.quote(str(LEAKSCAN))} report trace.bin --format json; exit $status'
    done = in_sandbox(folder, ["sh", "-c", script, "-", *start, *argv], status=None)
    assert done.stdout, done.stderr
    return json.loads(done.stdout), done.returncode
