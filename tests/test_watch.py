"""`leakscan watch`, on a job that runs until the test ends it."""

import os
import shlex
import shutil
import signal
import subprocess
import time

import pytest
from support import pythons
from support.product import LEAKSCAN, execute, leakscan, user_env
from support.views import COMMAND, ENV, LARGE, SMALL


class Job:
    def __init__(self, folder):
        self.trace, self.stop_file = folder / "trace.bin", folder / "stop"
        command = [LEAKSCAN, "run", "-o", self.trace, "--", *COMMAND, "--until", self.stop_file]
        self.process = subprocess.Popen(command, env=user_env(ENV), start_new_session=True)
        while not self.trace.exists():
            assert self.process.poll() is None
            time.sleep(0.05)

    def end(self):
        self.stop_file.touch()
        self.process.wait()


@pytest.fixture
def job(tmp_path):
    started = Job(tmp_path)
    yield started
    started.end()


class Terminal:
    """A tmux server of the test's own."""

    def __init__(self, folder):
        self.folder = folder

    def tmux(self, *arguments, **options):
        # A relative path, since a socket's must be short.
        command = ["tmux", "-u", "-f", os.devnull, "-S", "tmux.sock", *arguments]
        return execute(command, cwd=self.folder, **options).stdout

    def watch(self, trace):
        script = f"{shlex.quote(str(LEAKSCAN))} watch {shlex.quote(str(trace))}; echo status $?; stty -a; cat"
        self.tmux("new-session", "-d", "-x", 100, "-y", 30, "sh", "-c", script)

    def resize(self, columns, rows):
        """Returns once the program can see the new size, which tmux passes on with a delay."""
        self.tmux("resize-window", "-x", columns, "-y", rows)
        tty = self.tmux("display-message", "-p", "#{pane_tty}").strip()
        while execute(["stty", "-F", tty, "size"]).stdout.split() != [str(rows), str(columns)]:
            time.sleep(0.05)

    def await_text(self, *wanted):
        deadline = time.monotonic() + 120
        while True:
            screen = self.tmux("capture-pane", "-p")
            if all(text in screen for text in wanted):
                return screen
            assert time.monotonic() < deadline, screen
            time.sleep(0.2)


@pytest.fixture
def terminal(tmp_path):
    if not shutil.which("tmux"):
        pythons.unavailable("tmux")
    own = Terminal(tmp_path)
    yield own
    own.tmux("kill-server", status=None)


def test_a_terminal_shows_the_curve_and_the_growers_until_the_job_ends(job, terminal):
    terminal.watch(job.trace)
    screen = terminal.await_text("growing +", "epoch 12", LARGE, SMALL, "q quits")
    assert any("\u2801" <= letter <= "\u28ff" for letter in screen), "the curve is drawn in Braille"
    terminal.resize(12, 3)
    terminal.resize(120, 40)
    job.end()
    screen = terminal.await_text("GROWING", LARGE, "status 0", " icanon")
    assert "q quits" not in screen


@pytest.mark.parametrize("key", ["q", "C-c"])
def test_quitting_restores_the_terminal_and_leaves_the_job(job, terminal, key):
    terminal.watch(job.trace)
    terminal.await_text("q quits")
    terminal.tmux("send-keys", key)
    terminal.await_text("status 0", " icanon")
    assert job.process.poll() is None


@pytest.mark.parametrize("killed", [False, True], ids=["ends", "killed-with-its-collector"])
def test_a_pipe_gets_plain_lines_until_the_job_ends(job, killed):
    command = [LEAKSCAN, "watch", job.trace]
    with subprocess.Popen(command, env=user_env(), stdout=subprocess.PIPE, text=True) as watch:
        line = next(line for line in watch.stdout if "epoch 12" in line)
        if killed:
            os.killpg(job.process.pid, signal.SIGKILL)
        job.end()
        rest = watch.stdout.read()
    assert watch.returncode == 0
    assert "growing +" in line and LARGE in line
    assert "GROWING" in rest
    assert "\x1b" not in line + rest


def test_a_finished_trace_gets_its_verdict_and_a_foreign_file_an_error(job):
    job.end()
    assert "GROWING" in leakscan("watch", job.trace).stdout
    assert "job.py: not a leakscan trace" in leakscan("watch", COMMAND[1], status=2).stderr
