"""Runs a program with and without the shim, and compares."""

from dataclasses import dataclass

from support.native import build
from support.product import PROGRAMS, execute, preload, record

HOSTS = PROGRAMS / "hosts"
SENTINEL_BYTES = 314159
FLAGS = {
    "float_traps": ["-lm"],
    "loader_races": ["-Wl,-rpath,$ORIGIN"],
    "sanitized": ["-fsanitize=address"],
}
NAMES = sorted(source.stem for source in HOSTS.glob("*.c*") if source.stem != "plugin")


@dataclass(frozen=True)
class Mode:
    """One of the four ways to record."""

    bare: bool
    exact: bool

    def __str__(self):
        return f"{'preload' if self.bare else 'run'}-{'exact' if self.exact else 'adaptive'}"

    def record(self, folder, argv, env=None, **options):
        if self.bare:
            return preload(folder, argv, {"LEAKSCAN_EXACT": int(self.exact), **(env or {})}, **options)
        return record(folder, argv, ["--exact"] * self.exact, env=env, **options)


MODES = [Mode(bare, exact) for bare in (True, False) for exact in (False, True)]


def survivors_in(report, function):
    """The bytes that were alive at the end and had been allocated beneath that function."""
    return sum(
        entry["bytes"]
        for entry in report["survivors"]
        if any((frame["function"] or "").split("(")[0] == function for frame in entry["frames"])
    )


class Host:
    """A program of tests/programs/hosts, and what it does by itself."""

    def __init__(self, name, folder):
        [source] = HOSTS.glob(f"{name}.c*")
        self.name, self.program = name, build(source, folder, *FLAGS.get(name, ()))
        if name == "loader_races":
            for library, level in (("libfirst.so", "-O2"), ("libsecond.so", "-O0")):
                build(HOSTS / "plugin.c", folder, "-shared", "-fPIC", level, name=library)
        self.alone = execute([self.program], status=None, cwd=folder)
        assert "done\n" in self.alone.stdout, self.alone

    def check(self, mode, folder):
        recording = mode.record(folder, [self.program], status=self.alone.returncode, timeout=120)
        assert recording.host.stdout == self.alone.stdout
        # `run` adds its verdict.
        assert not mode.bare or recording.host.stderr == self.alone.stderr
        report = recording.report("--all")
        assert report["complete"], report["notices"]
        assert report["processes"][0]["exit"] == {"code": self.alone.returncode}
        assert survivors_in(report, "leave_sentinel") >= SENTINEL_BYTES
        # A daemon is cut off in mid-stride when the run ends.
        assert self.name == "daemonizing" or survivors_in(report, "churn") == 0
