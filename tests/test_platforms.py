"""Other C libraries, kernels and sandboxes than this machine's."""

import os
import re
import struct

import pytest
from support import glibc
from support.gvisor import record_in_sandbox
from support.native import build
from support.product import MIB, PROGRAMS, SHIM, blamed, execute, line_of, record

HERE = PROGRAMS / "platforms"
any_glibc = pytest.mark.parametrize("version", [None, glibc.OLD], ids=["own", glibc.OLD])


@any_glibc
def test_posix_spawn_keeps_its_version(tmp_path, version):
    glibc.check_spawn_versions(version, SHIM, tmp_path)


@pytest.mark.parametrize("version", [None, "2.17", glibc.OLD])
def test_no_other_hooked_function_has_versions_that_differ(version):
    """One that had would need `version_for_caller`, as these do."""
    hooked = set(re.findall(r" T (\w+)", execute(["nm", "-D", SHIM]).stdout))
    for name in ("libc.so.6", "libdl.so.2", "libpthread.so.0"):
        own = execute(["cc", f"-print-file-name={name}"]).stdout.strip()
        library = glibc.sysroot(version) / "lib64" / name if version else own
        expected = glibc.CHANGED_FUNCTIONS if name == "libc.so.6" else set()
        assert hooked & glibc.symbols_with_several_behaviours(library) == expected


def make_dynamic_section_read_only(library):
    """The loader then leaves the addresses in it as they are in the file."""
    dynamic, readable = 2, 4
    image = bytearray(library.read_bytes())
    first, size, count = struct.unpack_from("<Q14xHH", image, 32)
    headers = range(first, first + size * count, size)
    [header] = [at for at in headers if struct.unpack_from("<I", image, at) == (dynamic,)]
    struct.pack_into("<I", image, header + 4, readable)
    library.write_bytes(image)


@pytest.mark.parametrize(("version", "read_only"), [(None, True), (None, False), (glibc.OLD, False)])
def test_a_prelinked_library(tmp_path, version, read_only):
    source, old = HERE / "prelinked.c", glibc.flags_for(version)
    address = "-Wl,-Ttext-segment=0xffffffffff700000"
    library = build(source, tmp_path, "-shared", "-fPIC", address, *old, name="libprelinked.so")
    if read_only:
        make_dynamic_section_read_only(library)
    first = record(tmp_path, [build(HERE / "uses_prelinked.c", tmp_path, library, *old)]).report()[
        "findings"
    ][0]
    assert (blamed(first), first["bytes_per_epoch"]) == (line_of(source, "leak"), MIB)


@pytest.mark.parametrize("bare", [True, False], ids=["preload", "run"])
def test_gvisor_tells_processes_and_users_apart(tmp_path, bare):
    """Its vDSO is prelinked, and `SO_PEERCRED` gives each process its own pid and user."""
    source = HERE / "family.c"
    program = build(source, tmp_path)
    # Only root can start a sandbox that has a second user.
    argv = [str(program), *["65534"] * (os.geteuid() == 0)]
    found, status = record_in_sandbox(tmp_path, argv, bare)
    assert status == 7 and found["complete"]
    traced = [process for process in found["processes"] if not process["untraced"]]
    assert traced[0]["exit"] == {"code": 7}
    assert [process["command"] for process in traced] == [argv] * (len(argv) + 1) + [[argv[0], "again"]]
    assert len({process["pid"] for process in traced}) == len(argv) + 2
    first = found["findings"][0]
    assert (blamed(first), first["bytes_per_epoch"]) == (line_of(source, "leak"), MIB)


def test_gvisor_does_not_hide_that_the_job_was_killed(tmp_path):
    """Its `/proc` gives every process the exit status 0."""
    found, status = record_in_sandbox(tmp_path, ["sh", "-c", "sh -c 'kill -9 $$'; kill -9 $$"], bare=False)
    root, child = [process["exit"] for process in found["processes"]]
    assert (status, root) == (137, {"signal": 9}) and child in (None, {"signal": 9})


def test_a_job_whose_user_is_faked_is_traced(tmp_path):
    faker = build(HERE / "pretends_root.c", tmp_path, "-shared", "-fPIC")
    found = record(tmp_path, [build(PROGRAMS / "views/leak.c", tmp_path)], env={"LD_PRELOAD": faker}).report()
    assert blamed(found["findings"][0]) == line_of(PROGRAMS / "views/leak.c", "leak")
