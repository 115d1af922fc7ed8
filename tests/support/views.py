"""The job that the tests of the views record."""

import sys

from support.product import PROGRAMS, ROOT, line_of, record
from support.sharing import once_per_run

JOB = PROGRAMS / "views/job.py"
COMMAND = [sys.executable, JOB]
ENV = {"PYTHONPATH": ROOT / "python"}
LARGE = "{}:{}".format(*line_of(JOB, "large"))
SMALL = "{}:{}".format(*line_of(JOB, "small"))


@once_per_run
def job_recording(folder):
    return record(folder, COMMAND, env=ENV)
