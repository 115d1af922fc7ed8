"""Fifteen minutes of worker churn leave the shim and the collector no larger."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

from support.jobs import pid_with_file_open
from support.product import KIB, PROGRAMS, SHIM, execute, report, user_env

MINUTES = 15
SLACK_KIB = 256


def resident_kib(pid):
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def shim_kib(pid):
    """What is written of the shim's image, whose tables follow its file's pages."""
    last_segment = re.findall(r"LOAD .*", execute(["readelf", "-lW", SHIM]).stdout)[-1].split()
    length = int(last_segment[2], 16) + int(last_segment[5], 16)
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    areas = re.findall(r"^(\w+)-\w+ (.*)\n(?:.*\n)*?Anonymous: +(\d+)", smaps, re.M)
    base = next(int(start, 16) for start, line, _ in areas if line.endswith(SHIM.name))
    return sum(int(kib) for start, _, kib in areas if 0 <= int(start, 16) - base < length)


def test_memory_stays_flat(tmp_path):
    command, env = [sys.executable, PROGRAMS / "real/churning.py"], user_env({"LD_PRELOAD": SHIM})
    trace, rows = tmp_path / "trace.bin", []
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdin=subprocess.PIPE) as host:
        print("\nminute, KiB in shim, host and collector, collector's descriptors, KiB of trace")
        for minute in range(1, MINUTES + 1):
            time.sleep(60)
            collector = pid_with_file_open(trace)
            sizes = shim_kib(host.pid), resident_kib(host.pid), resident_kib(collector)
            rows.append((*sizes, len(os.listdir(f"/proc/{collector}/fd"))))
            print(minute, *rows[-1], trace.stat().st_size // KIB, flush=True)
    found = report(trace)
    print(len(found["processes"]), "processes,", found["epochs"]["count"], "epochs,", found["verdict"])
    assert host.returncode == 0 and found["complete"] and found["verdict"] == "stable"
    middle, last = rows[MINUTES // 3 : -MINUTES // 3], rows[-MINUTES // 3 :]
    for column, slack in enumerate([SLACK_KIB, SLACK_KIB, SLACK_KIB, 8]):
        assert min(row[column] for row in last) <= max(row[column] for row in middle) + slack
