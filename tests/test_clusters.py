"""Jobs of several ranks, started by real launchers on this machine."""

import shutil
import socket

import pytest
from support import pythons
from support.native import build
from support.product import KIB, LEAKSCAN, MIB, PROGRAMS, ROOT, SHIM, blamed, execute, line_of, record, report

RANK = PROGRAMS / "clusters/rank.c"
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--host", "localhost:3", "-n", "3"]
MPIRUN += [
    "--mca",
    "btl",
    "self,tcp",
    "--mca",
    "btl_tcp_if_include",
    "lo",
    "--mca",
    "oob_tcp_if_include",
    "lo",
]
MPIRUN += ["--mca", "pml", "ob1", "--mca", "plm", "isolated"]


@pytest.fixture(scope="module")
def mpi_program(tmp_path_factory):
    if not (shutil.which("mpirun") and shutil.which("mpicc")):
        pythons.unavailable("Open MPI")
    program = tmp_path_factory.mktemp("mpi") / "rank"
    execute(["mpicc", "-O2", "-g", "-DWITH_MPI", f"-I{ROOT}/shim/include", RANK, "-o", program, "-ldl"])
    return program


def assert_rank_one_stands_out(merged, ranks):
    assert (merged["verdict"], merged["epochs"]["count"]) == ("growing", 10)
    standing_out = {rank["rank"]: rank["stands_out"] for rank in merged["ranks"] if rank["rank"] is not None}
    assert standing_out == {rank: rank == 1 for rank in range(ranks)}


def assert_ranks_add_up(merged):
    assert_rank_one_stands_out(merged, 3)
    assert [(blamed(f), f["bytes_per_epoch"]) for f in merged["findings"][:2]] == [
        (line_of(RANK, "one rank"), pytest.approx(4 * MIB, rel=0.01)),
        (line_of(RANK, "every rank"), pytest.approx(3 * 256 * KIB, rel=0.01)),
    ]


def test_mpirun_with_one_trace_for_the_node(tmp_path, mpi_program):
    assert_ranks_add_up(record(tmp_path, [*MPIRUN, mpi_program]).report())


@pytest.mark.parametrize("form", ["run", "preload"])
def test_mpirun_with_a_trace_for_each_rank(tmp_path, mpi_program, form):
    launch = {
        "run": [LEAKSCAN, "run", "-o", "rank%r.bin", "--"],
        "preload": ["-x", f"LD_PRELOAD={SHIM}", "-x", "LEAKSCAN_OUTPUT=rank%r.bin"],
    }
    execute([*MPIRUN, *launch[form], mpi_program], cwd=tmp_path)
    traces = sorted(tmp_path.glob("*.bin*"))
    assert [trace.name for trace in traces] == ["rank0.bin", "rank1.bin", "rank2.bin"]
    assert_ranks_add_up(report(*traces))


def test_slurm_variables(tmp_path):
    program = build(RANK, tmp_path)
    for rank in range(3):
        execute([LEAKSCAN, "run", "-o", "%h-%r.bin", "--", program], env={"SLURM_PROCID": rank}, cwd=tmp_path)
    assert_ranks_add_up(report(*[tmp_path / f"{socket.gethostname()}-{rank}.bin" for rank in range(3)]))


@pytest.mark.parametrize("traces", ["one", "each rank"])
def test_torchrun(tmp_path, traces):
    source, python = PROGRAMS / "clusters/distributed.py", pythons.frameworks()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [
        python.with_name("torchrun"),
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    # Under srun, every rank of a node inherits one SLURM_PROCID. torchrun's own rank must win.
    env = {"GLOO_SOCKET_IFNAME": "lo", "SLURM_PROCID": "0"}
    if traces == "one":
        merged = record(tmp_path, [*torchrun, source], env=env).report()
    else:
        each = ["--no-python", LEAKSCAN, "run", "-o", "rank%r.bin", "--", python, source]
        execute([*torchrun, *each], env=env, cwd=tmp_path)
        merged = report(tmp_path / "rank0.bin", tmp_path / "rank1.bin")
    assert_rank_one_stands_out(merged, 2)
    first = merged["findings"][0]
    assert blamed(first) == line_of(source, "one rank")
    assert first["bytes_per_epoch"] == pytest.approx(8 * MIB, rel=0.01)
