"""What `leakscan attach` finds in a job that was started without leakscan."""

import os
import re
import sys
import time
from pathlib import Path

import pytest
from support import glibc, pythons
from support.attaching import SOURCES, Attachment, RunningJob, attached, has_run_page
from support.jobs import wait_until
from support.native import build, build_once, find_library
from support.product import KIB, MIB, PROGRAMS, ROOT, blamed, leakscan, line_of, work_of

STEERED = SOURCES / "steered.cpp"
EARLIER = "memory from before the attach"
EPOCH_BYTES = 25 * 40 * KIB


@pytest.fixture
def steered():
    with RunningJob([build_once(STEERED)]) as job:
        yield job


def record_word(job, folder, word, *flags):
    with attached(job.pid, folder / "trace.bin", *flags) as attachment:
        job.do(word)
    return attachment


def major(found):
    return [finding for finding in found["findings"] if not finding["minor"]]


@pytest.mark.parametrize("version", ["3.6", "3.11", "3.13", "3.14t"])
def test_a_python_job_with_threads_is_attached_twice(tmp_path, version):
    source = SOURCES / "threads.py"
    with RunningJob([pythons.interpreter(version), source], env={"PYTHONPATH": ROOT / "python"}) as job:
        for word in ("records", "texts"):
            attachment = record_word(job, tmp_path, word, "--exact")
            found, (name, line) = attachment.report, line_of(source, word)
            assert (found["verdict"], found["complete"]) == ("growing", True)
            assert (found["epochs"]["source"], found["epochs"]["count"], work_of(found)) == (
                "api",
                12,
                ("step", 12),
            )
            assert (blamed(found["findings"][0]), found["findings"][0]["memory"]) == ((name, line), "python")
            assert attachment.verdict.startswith("GROWING") and f"{name}:{line}" in attachment.verdict
            job.do("unwatched")
        job.finish()


def test_each_attach_has_its_own_line_and_leaves_the_calls_as_they_were(tmp_path, steered):
    for word, flags in [("leak", []), ("new", ["--exact"]), ("leak", ["--sample", "4k"])]:
        found = record_word(steered, tmp_path, word, *flags).report
        [finding] = major(found)
        assert (blamed(finding), finding["bytes_per_epoch"]) == (line_of(STEERED, word), EPOCH_BYTES)
        assert (found["epochs"]["count"], work_of(found)) == (12, ("batch", 300))
        steered.do("unhooked")
    steered.finish()


def test_a_library_that_is_loaded_later_is_followed(tmp_path, steered):
    flags = ["-shared", "-fPIC", "-DNAME=keep", "-DPADDING=8", f"-DBYTES={40 * KIB}"]
    plugin = build_once(PROGRAMS / "native/plugin.c", *flags)
    [finding] = major(record_word(steered, tmp_path, plugin).report)
    assert (finding["blame"]["function"], finding["bytes_per_epoch"]) == ("keep", EPOCH_BYTES)


def test_data_that_the_job_never_touched_is_not_read(tmp_path):
    library = build(SOURCES / "large_data.c", tmp_path, "-shared", "-fPIC")
    with RunningJob([build_once(STEERED)], env={"LD_PRELOAD": library}) as job:
        assert record_word(job, tmp_path, "idle").report["epochs"]["count"] == 12
        areas = Path(f"/proc/{job.pid}/smaps").read_text()
        job.finish()
    resident = re.findall(rf"{re.escape(str(library))}\n(?:.*\n)*?Rss: +(\d+) kB", areas)
    assert 0 < sum(map(int, resident)) * KIB < 8 * MIB


def test_earlier_memory_is_one_block_and_freeing_it_is_nothing_else(tmp_path, steered):
    found = record_word(steered, tmp_path, "drain").report
    assert (found["verdict"], found["findings"]) == ("stable", [])
    rows = found["timeline"]
    assert rows[0]["earlier"] == pytest.approx(87 * MIB, abs=3 * MIB) and rows[-1]["earlier"] < 56 * MIB
    assert all(row["fragmentation"] + row["unattributed"] < MIB for row in rows)
    [block] = [line for line in found["end"]["lines"] if line["bytes"] > MIB]
    assert (block["title"], block["memory"]) == (EARLIER, "earlier")


def test_a_full_buffer_that_is_overwritten_is_not_called_a_leak(tmp_path, steered):
    found = record_word(steered, tmp_path, "replace").report
    assert found["verdict"] == "inconclusive" and "may only be replacing" in found["reason"]


def test_a_line_that_may_only_replace_says_so_beside_a_leak(tmp_path, steered):
    found = record_word(steered, tmp_path, "both").report
    assert found["verdict"] == "growing" and blamed(found["findings"][0]) == line_of(STEERED, "replaces")
    assert "may not leak" in found["findings"][0]["advice"][0]


def test_blocks_that_are_freed_past_the_hooks_are_not_called_a_leak(tmp_path, steered):
    assert record_word(steered, tmp_path, "unseen").report["verdict"] == "inconclusive"


def test_it_ends_after_its_duration_and_with_the_job(tmp_path, steered):
    Attachment(steered.pid, tmp_path / "first.bin", "--duration", "0.1 S").wait()
    attachment = Attachment(steered.pid, tmp_path / "second.bin")
    steered.do("leak")
    steered.finish()
    attachment.wait()
    assert (attachment.report["verdict"], attachment.report["processes"][0]["exit"]) == (
        "growing",
        {"code": 0},
    )


def test_old_and_new_workers_are_followed_and_shared_pages_count_once(tmp_path):
    source = SOURCES / "workers.py"
    with RunningJob([sys.executable, source]) as job:
        workers = [job.ask("fork"), job.ask("spawn")]
        with attached(job.pid, tmp_path / "trace.bin") as attachment:
            workers += [job.ask("fork"), job.ask("spawn")]
            wait_until(lambda: all(map(has_run_page, workers)))
            job.do("leak")
        assert not any(map(has_run_page, workers))
        job.finish()
    found = attachment.report
    [finding] = major(found)
    assert (blamed(finding), found["epochs"]["source"]) == (line_of(source, "worker"), "output")
    assert finding["bytes_per_epoch"] == pytest.approx(4 * MIB, rel=0.02)
    assert {str(found["processes"][index]["pid"]) for index in finding["processes"]} == set(workers)
    assert 140 * MIB < found["end"]["bytes"] < 240 * MIB


def test_a_pytorch_loop_gets_its_epochs_steps_line_and_holder(tmp_path):
    source = SOURCES / "training.py"
    with RunningJob([pythons.frameworks(), source]) as job:
        threads = len(os.listdir(f"/proc/{job.pid}/task"))
        with attached(job.pid, tmp_path / "trace.bin", "--holders") as attachment:
            wait_until(lambda: len(os.listdir(f"/proc/{job.pid}/task")) <= threads)
            job.do("leak")
            leakscan("holders", attachment.trace)
        job.finish()
    found = attachment.report
    first = next(finding for finding in found["findings"] if finding["cause"] == "retained")
    assert (found["epochs"]["source"], found["epochs"]["count"], work_of(found)) == (
        "torch",
        12,
        ("step", 48),
    )
    assert (blamed(first), len(found["processes"])) == (line_of(source, "output"), 3)
    assert first["holder"]["path"].endswith("kept")


def test_a_pool_that_was_running_works_for_the_line_that_waits(tmp_path):
    library = build(SOURCES / "pool.c", tmp_path, "-shared", "-fPIC", "-DLIBRARY", "-g0", name="libpool.so")
    with RunningJob([build(SOURCES / "pool.c", tmp_path, library)]) as job:
        found = record_word(job, tmp_path, "leak").report
        job.finish()
    assert blamed(found["findings"][0]) == line_of(SOURCES / "pool.c", "waits")


@pytest.mark.parametrize("name", ["jemalloc", "tcmalloc_minimal"])
def test_another_allocators_own_operators_are_followed(tmp_path, name):
    with RunningJob([build_once(STEERED)], env={"LD_PRELOAD": find_library(name)}) as job:
        for word in ("new", "leak"):
            found = record_word(job, tmp_path, word, "--exact").report
            retained = [finding for finding in found["findings"] if finding["cause"] == "retained"]
            assert [(blamed(it), it["bytes_per_epoch"]) for it in retained] == [
                (line_of(STEERED, word), EPOCH_BYTES)
            ]
        job.do("unhooked")
        job.finish()


def test_pinned_memory_of_a_driver_that_was_loaded_before(tmp_path):
    flags = ["-shared", "-fPIC", "-Wl,-Bsymbolic"]
    driver, source = build(PROGRAMS / "cuda/fake_driver.c", tmp_path, *flags), SOURCES / "pinning.c"
    with RunningJob([build(source, tmp_path, driver)]) as job:
        [finding] = major(record_word(job, tmp_path, "pin").report)
        job.finish()
    assert (blamed(finding), finding["memory"], finding["bytes_per_epoch"]) == (
        line_of(source, "kept"),
        "pinned",
        MIB,
    )


def test_a_glibc_that_is_not_the_machines(tmp_path):
    with RunningJob(
        [build(SOURCES / "pool.c", tmp_path, "-DLIBRARY", "-DPROGRAM", *glibc.flags_for(glibc.OLD))]
    ) as job:
        assert record_word(job, tmp_path, "leak").report["growth"]["bytes_per_epoch"] == pytest.approx(
            MIB, rel=0.05
        )
        job.finish()


def test_a_file_that_was_edited_since_the_job_began_is_not_quoted(tmp_path):
    source = tmp_path / "job.py"
    source.write_text((SOURCES / "threads.py").read_text())
    with RunningJob([sys.executable, source], env={"PYTHONPATH": ROOT / "python"}) as job:
        # The kernel gives a process's start to a hundredth of a second.
        time.sleep(0.05)
        source.write_text("other_text = 1\n" * 100)
        verdict = record_word(job, tmp_path, "records", "--exact").verdict
    assert "job.py:" in verdict and "other_text" not in verdict
