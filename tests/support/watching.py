"""A job whose growth a test steers, and a `leakscan watch` that follows it."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

from support.jobs import wait_until
from support.native import build_once
from support.product import LEAKSCAN, PROGRAMS, line_of, user_env

KEEPER = PROGRAMS / "views/keeper.c"
KEEPS = line_of(KEEPER, "keeps")


class Keeper(subprocess.Popen):
    """The pid is that of `leakscan run`, which is the collector. Leaving a `with` block ends the job."""

    def __init__(self, trace):
        command = [LEAKSCAN, "run", "--exact", "-o", trace, build_once(KEEPER)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        super().__init__(command, env=user_env(), text=True, **pipes)
        assert self.stdout.readline() == "ready\n"

    def epochs(self, count, kib):
        for _ in range(count):
            print(kib, file=self.stdin, flush=True)
            assert self.stdout.readline() == f"{kib}\n"

    def end(self):
        self.stdin.close()
        self.wait()


class Watch(subprocess.Popen):
    """`watch --format json`. Leaving a `with` block ends it."""

    def __init__(self, folder, *arguments):
        command = [LEAKSCAN, "watch", "--format", "json", *arguments]
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".log", delete=False) as log:
            self.log = Path(log.name)
            super().__init__(
                command, cwd=folder, env=user_env(), stdout=subprocess.PIPE, stderr=log, text=True
            )

    def __exit__(self, *error):
        self.kill()
        super().__exit__(*error)

    def await_update(self, is_wanted):
        """The next update that is wanted."""
        for update in map(json.loads, self.stdout):
            if is_wanted(update):
                return update
        raise AssertionError(f"the watch has ended: {self.log.read_text()}")

    def await_epoch(self, count):
        return self.await_update(
            lambda update: update["epochs"]["source"] == "api" and update["epochs"]["count"] == count
        )

    def await_end(self):
        return self.await_update(lambda update: not update["running"])

    def await_message(self, pattern):
        wait_until(lambda: self.poll() is not None or re.search(pattern, self.log.read_text()))
        found = re.search(pattern, self.log.read_text())
        assert found, self.log.read_text()
        return found

    def address(self):
        return self.await_message(r"serving metrics at http://(\S+)/metrics\n")[1]
