"""Older releases of glibc, from conda-forge's system roots."""

import re
from collections import defaultdict

from support import pythons
from support.native import build
from support.product import PROCESSOR, PROGRAMS, execute

# The last of conda-forge's before 2.36, and the oldest that can load a shim which was built here.
OLD = "2.34"
CONDA_PLATFORM, LOADER = {
    "x86_64": ("linux-64", "ld-linux-x86-64.so.2"),
    "aarch64": ("linux-aarch64", "ld-linux-aarch64.so.1"),
}[PROCESSOR]
# glibc for aarch64 is newer than the change to these.
CHANGED_FUNCTIONS = {"posix_spawn", "posix_spawnp"} if PROCESSOR == "x86_64" else set()


def sysroot(version):
    prefix = pythons.conda(f"glibc-{version}", f"sysroot_{CONDA_PLATFORM}={version}")
    return prefix / f"{PROCESSOR}-conda-linux-gnu/sysroot"


def flags_for(version):
    """Links a program so that it runs on that glibc, and so does its preload. None is the local one."""
    if version is None:
        return []
    root = sysroot(version)
    loading = f"-Wl,--dynamic-linker={root}/lib64/{LOADER},-rpath={root}/lib64,--disable-new-dtags"
    return [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", loading]


def symbols_with_several_behaviours(library):
    """The names that the library defines in versions which are different functions."""
    addresses = defaultdict(set)
    for address, name in re.findall(r"(\w+) \w (\w+)@", execute(["nm", "-D", library]).stdout):
        addresses[name].add(address)
    return {name for name in addresses if len(addresses[name]) > 1}


def check_spawn_versions(version, shim, folder, env=None):
    """A program gets the `posix_spawn` that it was linked to, with the shim as without it."""
    script = folder / "script"
    script.write_text("exit 7\n")
    script.chmod(0o755)
    old = [("-DOLD", "ran\nran\n")] if CHANGED_FUNCTIONS else []
    for define, expected in (*old, ("-DNEW", "refused\nrefused\n")):
        program = build(PROGRAMS / "platforms/spawn_script.c", folder, define, *flags_for(version))
        assert execute([program, script]).stdout == expected
        traced = execute([program, script], env={"LD_PRELOAD": shim, **(env or {})}, cwd=folder)
        assert (traced.stdout, traced.stderr) == (expected, "")
