"""A real Prometheus and `promtool`. Debian's package is unpacked, since installing it starts a service."""

import json
import re
import shutil
import subprocess
import urllib.request
from contextlib import contextmanager

from support import pythons
from support.jobs import wait_until
from support.product import execute

SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def program(name):
    """`prometheus` or `promtool`: the machine's own, or else Debian's."""

    def make(folder):
        if not shutil.which("apt-get"):
            pythons.unavailable(f"{name}, which must be on PATH where there is no apt-get")
        work = folder / "apt"
        (work / "partial").mkdir(parents=True)
        # Lists of its own need no root, and no lock that the machine's apt may be holding.
        own = [f"-oDir::State::Lists={work}", f"-oDir::Cache={work}", "-oAcquire::Languages=none"]
        execute(["apt-get", "-qq", *own, "update"], status=None)
        # Only later releases have a package for promtool.
        for package in ("prometheus", "promtool"):
            execute(["apt-get", "-qq", *own, "download", package], cwd=work, status=None)
        for package in work.glob("*.deb"):
            execute(["dpkg", "-x", package, folder])
        shutil.rmtree(work)
        if not (folder / "usr/bin/promtool").exists():
            pythons.unavailable("Debian's package of Prometheus")

    return shutil.which(name) or pythons.cached("prometheus", make) / "usr/bin" / name


def fetch(url):
    """The body of a page on this machine, whatever proxy is set."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=120) as page:
        return page.read().decode()


def parse(text):
    """The samples of each metric, as pairs of labels and value. `promtool` must find no fault in the text."""
    execute([program("promtool"), "check", "metrics"], input=text)
    metrics = {}
    for line in text.split("\n"):
        if line and not line.startswith("#"):
            name, labels, value = SAMPLE.fullmatch(line).groups()
            pairs = {key: json.loads(f'"{quoted}"') for key, quoted in LABEL.findall(labels or "")}
            metrics.setdefault(name, []).append((pairs, float(value)))
    return metrics


@contextmanager
def server(folder, target, rules):
    """Scrapes `target` every second, and gives a function that asks its API."""
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "200ms"},
        "rule_files": [str(rules)],
        "scrape_configs": [{"job_name": "leakscan", "static_configs": [{"targets": [target]}]}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(settings))
    log = folder / "prometheus.log"
    command = [
        program("prometheus"),
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
    ]
    with open(log, "w") as output, subprocess.Popen(command, cwd=folder, stderr=output) as process:
        try:
            wait_until(lambda: "Server is ready" in log.read_text() or process.poll() is not None)
            listening = re.search(r'"Listening on".* address=(\S+)', log.read_text())
            assert listening and process.poll() is None, log.read_text()
            yield lambda path: json.loads(fetch(f"http://{listening[1]}/api/v1/{path}"))["data"]
        finally:
            process.kill()
