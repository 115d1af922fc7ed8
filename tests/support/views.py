"""The job that the tests of the views record."""

import sys

from support.product import PROGRAMS, ROOT, line_of

JOB = PROGRAMS / "views/job.py"
COMMAND = [sys.executable, JOB]
ENV = {"PYTHONPATH": ROOT / "python"}
LARGE = "{}:{}".format(*line_of(JOB, "large"))
SMALL = "{}:{}".format(*line_of(JOB, "small"))
