"""A run and its trace belong to the user who started it."""

import ctypes
import os
import stat
import sys

import pytest
from support.jobs import Job, build_steered
from support.product import LEAKSCAN, SHIM, execute

NOBODY = 65534
# The shim itself leaves another user's socket alone. This asks the collector.
CONNECT_AS_NOBODY = f"""
import os, socket, sys
os.setuid({NOBODY})
with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
    connection.connect("\\0" + sys.argv[1])
    connection.settimeout(60)
    print(connection.recvmsg(512, 64)[:2])
"""


def as_nobody(argv, **options):
    return execute(argv, user=NOBODY, group=NOBODY, extra_groups=[], **options)


@pytest.mark.parametrize("bare", [True, False], ids=["preload", "run"])
def test_another_user_can_neither_join_nor_read(public, bare):
    program = build_steered(public)
    job = Job(program, public, bare, wrapper=["sh", "-c", 'umask 0; exec "$@"', "-"])
    job.send("address")
    address = job.process.stdout.readline().strip()
    assert job.process.stdout.readline() == "address\n"

    env = {"LD_PRELOAD": public / SHIM.name, "LEAKSCAN_RUN": address, "LEAKSCAN_OUTPUT": "trace.bin"}
    assert as_nobody([program], env=env, input="epoch flood", cwd=public, status=7).stderr == ""
    assert execute([sys.executable, "-c", CONNECT_AS_NOBODY, address]).stdout == "(b'', [])\n"
    assert stat.S_IMODE(job.trace.stat().st_mode) == 0o600
    assert "private" in as_nobody([public / LEAKSCAN.name, "report", job.trace], status=2).stderr

    # The same environment does let the run's own user join.
    execute([program], env=env, input="", cwd=public, status=7)
    assert job.finish() == []
    found = job.report()
    assert found["complete"] and len(found["processes"]) == 2 and found["epochs"]["source"] == "time"


@pytest.mark.parametrize("bare", [True, False], ids=["preload", "run"])
@pytest.mark.parametrize("limit", range(1, 7))
def test_the_job_runs_however_few_processes_its_user_may_have(public, bare, limit):
    """The limit counts threads too, and does not hold for root. Each case has a user of its own."""
    user = 54000 + 2 * limit + bare
    os.chown(public, user, user)
    start = ["env", f"LD_PRELOAD={public / SHIM.name}"] if bare else [public / LEAKSCAN.name, "run"]
    command = ["prlimit", f"--nproc={limit}", *start, "sh", "-c", "echo ran; exit 7"]
    done = execute(command, user=user, group=user, extra_groups=[], cwd=public, status=7)
    assert done.stdout == "ran\n" and "panicked" not in done.stderr


def test_a_trace_holds_no_secret_of_the_environment(tmp_path):
    secret = {"API_TOKEN": "hunter2-in-the-environment", "MALLOC_ARENA_MAX": "31337"}
    execute([LEAKSCAN, "run", "true"], env=secret, cwd=tmp_path)
    stored, unpacked = (tmp_path / "trace.bin").read_bytes()[16:], b""
    while stored:
        end = 16 + int.from_bytes(stored[:4], "little")
        chunk = ctypes.create_string_buffer(int.from_bytes(stored[4:8], "little"))
        ctypes.CDLL("libzstd.so.1").ZSTD_decompress(chunk, len(chunk), stored[16:end], end - 16)
        unpacked += chunk.raw
        stored = stored[end:]
    assert b"31337" in unpacked and b"hunter2" not in unpacked
