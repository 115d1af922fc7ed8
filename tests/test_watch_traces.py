"""`leakscan watch` on traces that come late, end early, break off or are replaced."""

import fcntl
import signal

import pytest
from support.native import build_once
from support.product import blamed, leakscan, record, report
from support.watching import KEEPER, KEEPS, Keeper, Watch


def test_it_waits_for_each_trace_and_goes_on_after_one_has_ended(tmp_path):
    first, second = tmp_path / "first.bin", tmp_path / "second.bin"
    with Watch(tmp_path, first, second, first) as watch:
        watch.await_message("second.bin: no such file yet; waiting")
        with Keeper(first) as early:
            early.epochs(20, 0)
            alone = watch.await_epoch(20)
            assert alone["verdict"] == "inconclusive" and "second.bin yet" in alone["reason"]
        with Keeper(second) as late:
            late.epochs(21, 0)
            together = watch.await_epoch(21)
            assert together["verdict"] == "stable"
            assert [run["running"] for run in together["runs"]] == [False, True]
            late.epochs(9, 1024)
            growing = watch.await_epoch(30)
            assert growing["verdict"] == "growing" and blamed(growing["findings"][0]) == KEEPS
        last, whole = watch.await_end(), report(first, second)
        assert watch.stdout.read() == "" and watch.wait() == 0
    assert last["complete"] and last["verdict"] == whole["verdict"] != "stable"


def test_a_job_with_a_dead_collector_is_not_called_stable(tmp_path):
    first, second = tmp_path / "first.bin", tmp_path / "second.bin"
    with Keeper(first) as one, Keeper(second) as other, Watch(tmp_path, first, second) as watch:
        one.epochs(10, 0)
        other.epochs(10, 0)
        watch.await_update(lambda update: update["verdict"] == "stable")
        other.kill()
        broken = watch.await_update(lambda update: not update["runs"][1]["running"])
        assert broken["verdict"] == "inconclusive" and "second.bin broke off" in broken["reason"]
        one.kill()
        assert not watch.await_end()["complete"] and watch.wait() == 0


def test_a_trace_is_followed_under_any_name_and_then_the_next_run_under_its_old_one(tmp_path):
    trace = tmp_path / "trace.bin"
    with Watch(tmp_path, trace, "--keep-watching") as watch:
        with Keeper(trace) as job:
            job.epochs(8, 1024)
            watch.await_epoch(8)
            trace.rename(tmp_path / "rotated.bin")
            job.epochs(1, 1024)
            assert watch.await_epoch(9)["verdict"] == "growing"
        assert watch.await_end()["verdict"] == "growing"
        for epochs in (10, 11):
            with Keeper(trace) as job:
                job.epochs(epochs, 0)
                assert watch.await_epoch(epochs)["verdict"] == "stable"
            watch.await_end()
        watch.await_message("following the new trace")


def test_a_long_trace_that_arrives_in_pieces_gives_the_answers_of_a_report(tmp_path):
    """Three ranks' markers are enough slices to be thinned, and the pieces end in the middle of chunks."""
    ranks = 'for rank in 0 1 2; do yes 64 | head -250 | RANK=$rank "$0" >/dev/null & done; wait'
    whole = record(tmp_path, ["sh", "-c", ranks, build_once(KEEPER)], ["--exact"])
    content, wanted = whole.trace.read_bytes(), whole.report()
    with open(tmp_path / "copy.bin", "wb", buffering=0) as copy:
        fcntl.flock(copy, fcntl.LOCK_EX)
        copy.write(content[: len(content) * 9 // 10])
        with Watch(tmp_path, "copy.bin") as watch:
            watch.await_update(lambda update: update["running"])
            copy.write(content[copy.tell() : -1])
            so_far = watch.await_update(lambda update: update["running"])
            copy.write(content[-1:])
            last = watch.await_end()
    assert so_far["running"] and so_far["verdict"] == "growing" and blamed(so_far["findings"][0]) == KEEPS
    assert last["complete"] and (last["growth"], last["forecast"]) == (wanted["growth"], wanted["forecast"])


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_wait(tmp_path, sent):
    with Watch(tmp_path, "never.bin") as watch:
        watch.await_message("waiting")
        watch.send_signal(sent)
        assert watch.wait() == 128 + sent


def test_it_ends_quietly_when_nobody_reads_it(tmp_path):
    with Keeper(tmp_path / "trace.bin") as job, Watch(tmp_path, "trace.bin") as watch:
        watch.stdout.close()
        job.epochs(1, 0)
        assert watch.wait() == 0 and watch.log.read_text() == ""


def test_what_can_never_be_a_trace_is_refused(tmp_path):
    (tmp_path / "empty.bin").touch()
    assert "the file is empty" in leakscan("watch", tmp_path / "empty.bin", status=2).stderr
    assert "name the files inside it" in leakscan("watch", tmp_path, status=2).stderr
