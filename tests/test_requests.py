"""Requests, counted in real servers on the loopback interface."""

import contextlib
import http.client
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import pythons
from support.product import KIB, LEAKSCAN, PROGRAMS, blamed, line_of, record, report, user_env, work_of

HERE = PROGRAMS / "work"
ADDRESS = "127.0.0.1"
UVICORN = "-m uvicorn --host {address} --port {port} --no-access-log"
GUNICORN = "-m gunicorn --bind {address}:{port} --no-control-socket"


class Service:
    def __init__(self, folder, port):
        self.folder, self.port, self.requests = folder, port, 0

    def get(self, path="/", status=200):
        with contextlib.closing(http.client.HTTPConnection(ADDRESS, self.port, timeout=60)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            assert response.status == status
            return response.read()

    def send_burst(self, requests):
        """Returns the workers that answered."""
        self.requests += requests
        with ThreadPoolExecutor(4) as clients:
            return set(clients.map(self.get, ["/"] * requests))

    def is_ready(self, workers):
        with socket.socket() as probe:
            return len(list(self.folder.glob("ready-*"))) >= workers and not probe.connect_ex(
                (ADDRESS, self.port)
            )

    def report(self):
        found = report(self.folder / "trace.bin")
        assert work_of(found) == ("request", self.requests)
        return found


@contextlib.contextmanager
def serving(folder, command, workers=1, env=None):
    with socket.create_server((ADDRESS, 0)) as free:
        service = Service(folder, free.getsockname()[1])
    argv = [
        LEAKSCAN,
        "run",
        "--",
        pythons.servers(),
        *command.format(address=ADDRESS, port=service.port).split(),
    ]
    env = user_env({"PYTHONPATH": HERE, **(env or {})})
    with open(folder / "log", "w") as log, subprocess.Popen(
        argv, cwd=folder, env=env, stdout=log, stderr=log
    ) as run:
        try:
            deadline = time.monotonic() + 120
            while not service.is_ready(workers):
                assert run.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.05)
            yield service
        finally:
            run.terminate()


def send_bursts(service, workers):
    """Uneven bursts with pauses between them and after them, until every worker has had a share."""
    answered = set()
    while len(answered) < workers:
        for size in (40, 150, 10, 100):
            answered |= service.send_burst(size)
            time.sleep(0.3)


@pytest.mark.parametrize(
    "command",
    [
        f"{UVICORN} --http httptools --workers 2 fastapi_service:app",
        f"{GUNICORN} --workers 2 flask_service:app",
    ],
    ids=["uvicorn", "gunicorn"],
)
def test_two_workers_under_bursts_grow_per_request(tmp_path, command):
    with serving(tmp_path, command, workers=2) as service:
        send_bursts(service, workers=2)
    found = service.report()
    assert found["verdict"] == "growing"
    assert blamed(found["findings"][0]) == line_of(HERE / "handling.py", "leak")
    assert found["findings"][0]["bytes_per_unit"] == pytest.approx(256 * KIB, rel=0.05)


def test_a_service_that_keeps_nothing_is_stable(tmp_path):
    command = f"{GUNICORN} --worker-class gthread --threads 4 django_service:app"
    with serving(tmp_path, command, env={"FIXED": 1}) as service:
        send_bursts(service, workers=1)
    assert service.report()["verdict"] == "stable"


def test_failed_and_abandoned_requests_count_and_tracebacks_are_unchanged(tmp_path):
    with serving(tmp_path, f"{UVICORN} --http h11 fastapi_service:app") as service:
        with socket.create_connection((ADDRESS, service.port)) as client:
            client.sendall(b"GET /abandoned HTTP/1.1\r\nHost: test\r\n\r\n")
        service.get("/fails", status=500)
        service.requests += 2
        service.send_burst(10)
    service.report()
    log = (tmp_path / "log").read_text()
    assert "ValueError: as planned" in log and "<leakscan" not in log


def test_recycled_workers_add_up_and_the_users_own_hook_still_runs(tmp_path):
    (tmp_path / "gunicorn.conf.py").write_text(
        "def post_request(worker, request):\n    print('hook', flush=True)"
    )
    with serving(tmp_path, f"{GUNICORN} --preload --max-requests 25 flask_service:app") as service:
        assert len(service.send_burst(110)) == 5
    service.report()
    assert (tmp_path / "log").read_text().count("hook\n") == 110


@pytest.mark.parametrize(
    "command",
    [
        f"{GUNICORN} --worker-class uvicorn_worker.UvicornWorker fastapi_service:app",
        f"{GUNICORN} --worker-class asgi fastapi_service:app",
        "-m flask --app flask_service run --host {address} --port {port}",
        "-m django_service runserver --noreload {address}:{port}",
    ],
    ids=["gunicorn-uvicorn", "gunicorn-asgi", "flask", "django"],
)
def test_other_servers_count_each_request_once(tmp_path, command):
    with serving(tmp_path, command) as service:
        service.send_burst(20)
        # These servers count just after they answer, and two of them die at once of SIGTERM.
        time.sleep(0.5)
    service.report()


def test_watched_methods_can_be_mocked_and_patched_as_before(tmp_path):
    assert work_of(record(tmp_path, [pythons.servers(), HERE / "patching.py"]).report()) == ("request", 1)
