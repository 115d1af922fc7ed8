"""Runs other projects' test suites under the shim, and looks for cases that pass only without it."""

import os
import re
from pathlib import Path
from subprocess import DEVNULL
from xml.etree import ElementTree

from support.product import LEAKSCAN, execute, report

# No suite can reach another host from a network namespace of its own.
UNSHARE = ["unshare", *(["--map-root-user"] if os.geteuid() else [])]
LOOPBACK_ONLY = [*UNSHARE, "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def outcomes(junit):
    """Whether each case passed."""
    found = {}
    for case in ElementTree.parse(junit).iter("testcase"):
        name = ".".join(filter(None, [case.get("classname"), case.get("name")]))
        passed = not any(child.tag in ("error", "failure", "skipped") for child in case)
        found[name] = found.get(name, True) and passed
    return found


def run_suite(folder, argv, traced):
    """The outcomes of a command that writes results.xml, and what it printed."""
    results = Path(folder) / "results.xml"
    results.unlink(missing_ok=True)
    command = [LEAKSCAN, "run", "--", *argv] if traced else argv
    # A job in the background ignores SIGINT, for which some cases would wait for ever.
    command = ["env", "--default-signal=INT,QUIT", *command]
    done = execute([*LOOPBACK_ONLY, *command], cwd=folder, status=None, timeout=None, stdin=DEVNULL)
    (Path(folder) / f"{'traced' if traced else 'alone'}.log").write_text(done.stdout + done.stderr)
    assert results.exists(), done.stdout[-3000:] + done.stderr[-3000:]
    assert not traced or report(Path(folder) / "trace.bin")["complete"]
    return outcomes(results), done.stdout


def cpython_regressions(python, modules, folder):
    """Counts the cases that pass under the shim, and names those that pass only without it.

    Only a case that did not pass under the shim can be such a one, so only those are run again.
    """
    regrtest = [python, "-m", "test", "-j4", "-W", "--timeout=900", "--junit-xml", folder / "results.xml"]
    traced, printed = run_suite(folder, [*regrtest, *modules], traced=True)
    # A module whose process crashed leaves no cases.
    assert not re.search(r"crashed|non-zero exit code|timed out \(", printed), printed[-5000:]
    failed = sorted(name for name, passed in traced.items() if not passed)
    suspects = failed
    for with_shim in (False, True):
        if suspects:
            (folder / "cases").write_text("\n".join(suspects))
            affected = [module for module in modules if any(module in name for name in suspects)]
            again, _ = run_suite(folder, [*regrtest, "--matchfile", folder / "cases", *affected], with_shim)
            # The second try with the shim clears cases that fail at random on a busy machine.
            suspects = [name for name in suspects if again.get(name, False) != with_shim]
    print(f"\n{len(traced)} cases, {len(traced) - len(failed)} pass under the shim; only without: {suspects}")
    return len(traced) - len(failed), suspects
