"""Awkward programs do the same under the shim as without it, and are traced to their end."""

import re
import subprocess

import pytest
from support import glibc
from support.hosts import MODES, NAMES, Host, survivors_in
from support.native import build
from support.product import PROCESSOR, PROGRAMS, SHIM, execute, preload, user_env
from support.sharing import once_per_run


@once_per_run
def host(folder, name):
    return Host(name, folder)


@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_host_is_unchanged(name, mode, tmp_path):
    host(name).check(mode, tmp_path)


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_leak_sanitizer_still_finds_leaks(mode, tmp_path):
    """Whatever scans memory for pointers must find none of the host's in the shim's tables."""
    program = host("sanitized").program
    errors = mode.record(tmp_path, [program, 1000], status=1).host.stderr
    assert int(re.search(r"leaked in (\d+) allocation", errors)[1]) >= 990


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_recording_goes_on_at_any_depth_after_a_longjmp_out_of_a_hook(mode, tmp_path):
    report = mode.record(tmp_path, [build(PROGRAMS / "leap_then_allocate.c", tmp_path)]).report("--all")
    assert survivors_in(report, "keep_at_depth") == 100 * 1000


@pytest.mark.parametrize("megabytes", [12, 40, 64, 256])
def test_address_space_limited_from_the_start(megabytes, tmp_path):
    """The collector inherits the limit. Tracing may fail, but then with a word and at once."""
    script = f'ulimit -v {megabytes << 10}; LD_PRELOAD="$0" exec /bin/echo fine'
    done = execute(["sh", "-c", script, SHIM], cwd=tmp_path)
    assert done.stdout == "fine\n"
    assert len(done.stderr.splitlines()) == 1 or (not done.stderr and (tmp_path / "trace.bin").exists())


def test_collector_holds_none_of_the_hosts_pipes(tmp_path):
    """A pipeline must end when its host lets go, though the collector lives on."""
    script = "exec >&- 2>&- 7>&-; read line"
    with subprocess.Popen(
        ["sh", "-c", f'LD_PRELOAD="$0" exec sh -c "{script}" 7>&1', SHIM],
        cwd=tmp_path,
        env=user_env(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        assert process.stdout.read() == b""
        assert process.poll() is None and (tmp_path / "trace.bin").exists()


def test_library_brings_no_runtime_of_its_own():
    symbols = execute(["nm", "-D", SHIM]).stdout
    assert " T malloc" in symbols
    assert not re.findall(r"__tls_get_addr|_Unwind_\w*|__cxa_thread_atexit\w*|rust_\w*", symbols)
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", execute(["readelf", "-d", SHIM]).stdout))
    assert "libc.so.6" in needed
    assert needed <= {"libc.so.6", "libdl.so.2", "libpthread.so.0", glibc.LOADER}


def test_library_has_no_floating_point_arithmetic():
    """Any such instruction can set the host's flags, or trap. Moves and bitwise operations cannot."""
    listing = execute(["objdump", "--disassemble", "--no-show-raw-insn", SHIM]).stdout
    instructions = set(re.findall(r"^ *\w+:\t(\w+)", listing, re.MULTILINE))
    x86 = r"v?(add|sub|mul|div|sqrt|min|max|round|u?comi|cmp[a-z]*|hadd|hsub|addsub|dp)[sp][sd]"
    move, arithmetic = {
        "x86_64": ("movups", rf"{x86}|v?(cvt|f|ldmxcsr).*"),
        "aarch64": ("stp", r"f(?!mov).*|[su]cvtf"),
    }[PROCESSOR]
    assert move in instructions
    assert {name for name in instructions if re.fullmatch(arithmetic, name)} == set()


def test_a_thread_that_is_never_joined_keeps_little_more(tmp_path):
    """The shim's thread-local data lies in each thread's stack, and so adds to the leak under study."""
    program = build(PROGRAMS / "platforms/unjoined.c", tmp_path, "-Wl,-z,now")
    alone, traced = int(execute([program]).stdout), int(preload(tmp_path, [program]).host.stdout)
    assert alone > 4096 and traced - alone <= 1400
