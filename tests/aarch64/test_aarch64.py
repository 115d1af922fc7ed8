"""What only aarch64 has. Other processors do not collect these."""

import sys

import pytest
from support import pythons
from support.attaching import RunningJob, attached
from support.native import build, build_once
from support.product import MIB, PROGRAMS, ROOT, blamed, execute, line_of, record

HERE = PROGRAMS / "aarch64"
NODE_BYTES = 100_000
SIGNED = HERE / "signed.c"
TENSORS = HERE / "tensors.py"
KEPT = {"large": (4 * MIB, "outputs"), "small": (20 * MIB // 16, "features")}


def findings_by_line(report):
    return {blamed(finding): finding for finding in report["findings"]}


def record_signed(folder, protection, *flags):
    program = build(SIGNED, folder, f"-mbranch-protection={protection}")
    return findings_by_line(record(folder, [program], flags).report())


@pytest.mark.parametrize("protection", ["standard", "pac-ret+leaf+b-key"])
def test_signed_return_addresses_hide_no_caller(tmp_path, protection):
    [stack] = record_signed(tmp_path, protection)[line_of(SIGNED, "main thread's frame")]["stacks"]
    functions = [frame["function"] for frame in stack["frames"]]
    assert (functions[:3], functions[-1]) == (["inner", "outer", "main"], "_start")


def test_signed_return_addresses_hide_no_holder(tmp_path):
    holders = {
        "main thread's frame": "history in main() → linked list → node",
        "sleeping thread's frame": "results in work() → linked list → node",
        # GCC does not say here where a thread-local variable is, so its type is not known.
        "thread-local": "t_kept (thread-local) → linked nodes",
    }
    found = record_signed(tmp_path, "standard", "--holders")
    assert {line: finding["holder"]["path"] for line, finding in found.items()} == {
        line_of(SIGNED, mark): holder for mark, holder in holders.items()
    }


@pytest.mark.parametrize("flags", [["--exact"], []], ids=["exact", "default"])
@pytest.mark.parametrize("tagger", ["program", "allocator"])
def test_tags_hide_no_free_and_no_holder(tmp_path, tagger, flags):
    source, env = HERE / "tagged.c", {}
    if tagger == "allocator":
        env["LD_PRELOAD"] = build_once(source, "-DALLOCATOR", "-shared", "-fPIC")
    argv = [build_once(source)] + ["tags"] * (tagger == "program")
    [finding] = record(tmp_path, argv, ["--holders", *flags], env=env).report()["findings"]
    assert blamed(finding) == line_of(source, "kept")
    assert finding["bytes_per_epoch"] == pytest.approx(10 * NODE_BYTES, rel=0.01)
    assert finding["holder"]["path"] == "g_kept → linked list → node"


@pytest.mark.parametrize("version", pythons.VERSIONS)
def test_cpython_is_laid_out_as_on_x86_64(tmp_path, version):
    crate = ROOT / "crates/formats/cpython"
    generate = [sys.executable, crate / "generate/layouts.py", "--output", tmp_path]
    execute([*generate, pythons.interpreter(version)], env={"TMPDIR": tmp_path})
    [layout] = tmp_path.glob("v*.rs")
    assert layout.read_text() == (crate / "src/layouts" / layout.name).read_text()


def tensor_job():
    """Its command, and its environment."""
    packages = pythons.torch_for_aarch64()
    assert b"mimalloc" in (packages / "torch/lib/libc10.so").read_bytes()
    argv = [pythons.interpreter(pythons.TORCH_PYTHON), "-W", "ignore", TENSORS]
    return argv, {"PYTHONPATH": f"{packages}:{ROOT}/python"}


def retained_by_line(report):
    """mimalloc may also keep some of what was freed."""
    return {blamed(it): it for it in report["findings"] if it["cause"] == "retained"}


def test_tensors_from_pytorchs_own_mimalloc_are_blamed_on_their_lines(tmp_path):
    argv, env = tensor_job()
    recording = record(tmp_path, argv, ["--holders"], env=env, input="keep\n", timeout=900)
    assert recording.host.stdout == "ready\nkeep\ndone\n"
    found = retained_by_line(recording.report())
    assert {line: (it["bytes_per_epoch"], it["holder"]["path"]) for line, it in found.items()} == {
        line_of(TENSORS, mark): (pytest.approx(size, rel=0.2), holder)
        for mark, (size, holder) in KEPT.items()
    }


def test_so_are_those_of_a_job_that_is_attached_twice(tmp_path):
    argv, env = tensor_job()
    with RunningJob(argv, env=env) as job:
        for _ in range(2):
            with attached(job.pid, tmp_path / "trace.bin") as attachment:
                job.do("keep")
            assert {
                line: it["bytes_per_epoch"] for line, it in retained_by_line(attachment.report).items()
            } == {line_of(TENSORS, mark): pytest.approx(size, rel=0.2) for mark, (size, _) in KEPT.items()}
            job.do("unwatched")
        job.finish()
