"""Runs the built binary and shim as a user would."""

import json
import os
import platform
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests/programs"
BUILD = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve() / "release"
LEAKSCAN = BUILD / "leakscan"
SHIM = BUILD / "libleakshim.so"
KIB, MIB = 1 << 10, 1 << 20
PAGE = os.sysconf("SC_PAGESIZE")
PROCESSOR = platform.machine()


def user_env(extra=None):
    """A user's shell buffers output, caches bytecode and has no settings of leakscan's or pytest's."""
    dropped = ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "LD_PRELOAD", "LEAKSCAN_", "PYTEST_", "COLUMNS")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    return {**kept, **{name: str(value) for name, value in (extra or {}).items()}}


def execute(argv, env=None, status=0, timeout=300, **options):
    """Runs a command and checks its exit status, unless `status` is None."""
    done = subprocess.run(
        [str(word) for word in argv],
        env=user_env(env),
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        **options,
    )
    assert status is None or done.returncode == status, (
        f"{argv} ended with {done.returncode}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    )
    return done


def leakscan(*args, **options):
    return execute([LEAKSCAN, *args], **options)


def report(*args):
    return json.loads(leakscan("report", *args, "--format", "json").stdout)


@dataclass
class Recording:
    trace: Path
    host: subprocess.CompletedProcess

    def report(self, *flags):
        return report(self.trace, *flags)

    def text(self, *flags):
        return leakscan("report", self.trace, *flags).stdout


def record(folder, argv, flags=(), name="trace.bin", **options):
    """Records under `leakscan run`."""
    trace = Path(folder) / name
    return Recording(trace, leakscan("run", "-o", trace, *flags, "--", *argv, cwd=folder, **options))


def preload(folder, argv, env=None, **options):
    """Records under a bare LD_PRELOAD."""
    host = execute(argv, env={"LD_PRELOAD": SHIM, **(env or {})}, cwd=folder, **options)
    return Recording(Path(folder) / "trace.bin", host)


def line_of(source, mark):
    """The (file name, line) of the one line that ends with the comment `mark`."""
    lines = Path(source).read_text().splitlines()
    [number] = [n for n, line in enumerate(lines, 1) if line.endswith((f"# {mark}", f"// {mark}"))]
    return Path(source).name, number


def work_of(found):
    """The (unit, count) of a report."""
    return found["work"]["unit"], found["work"]["count"]


def blamed(finding):
    """The (file name, line) that a finding blames."""
    blame = finding["blame"] or {}
    return Path(blame.get("file") or "").name, blame.get("line")
