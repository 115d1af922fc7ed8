"""An attach never disturbs the job. `scripts/torture attach` repeats these hundreds of times."""

import pytest
from support.attaching import (
    RISKS,
    SOURCES,
    WAITS,
    WORK,
    Attachment,
    RunningJob,
    attach_briefly,
    attached,
    kill_while_attaching,
    start_busy,
)
from support.native import build_once
from support.product import blamed, line_of


@pytest.mark.parametrize("kinds", [*([kind] for kind in WAITS + WORK), WAITS + WORK, *RISKS], ids="-".join)
def test_whatever_a_thread_is_doing_it_goes_on(tmp_path, kinds):
    with start_busy(kinds) as job:
        attach_briefly(job, tmp_path)
        attach_briefly(job, tmp_path)
        job.finish(by_signal=True)


@pytest.mark.parametrize("kind", ["registers", "reading", "sleeping"])
def test_the_job_goes_on_whenever_leakscan_is_killed(tmp_path, kind):
    with start_busy([kind]) as job:
        assert any(kill_while_attaching(job, tmp_path, seed) for seed in range(500))
        attach_briefly(job, tmp_path)
        job.finish(by_signal=True)


@pytest.mark.parametrize("has_noticed", [True, False])
def test_a_job_whose_leakscan_was_killed_can_be_attached_again(tmp_path, has_noticed):
    source = SOURCES / "steered.cpp"
    with RunningJob([build_once(source)]) as job:
        killed = Attachment(job.pid, tmp_path / "killed.bin", "--exact").process
        job.do("new")
        killed.kill()
        killed.communicate()
        if has_noticed:
            job.do("new")
        with attached(job.pid, tmp_path / "trace.bin") as attachment:
            job.do("leak")
        assert attachment.report["complete"] and blamed(attachment.report["findings"][0]) == line_of(
            source, "leak"
        )
        job.do("unhooked")
        job.finish()
