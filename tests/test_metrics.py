"""`watch --metrics` and `report --format prometheus`, judged by a real Prometheus and `promtool`."""

import os
import socket
import stat
import sys
from pathlib import Path

import pytest
from support import prometheus, views
from support.jobs import wait_until
from support.product import MIB, PROGRAMS, ROOT, execute, leakscan, record
from support.watching import KEEPS, Keeper, Watch

RULES = ROOT / "examples/prometheus-alerts.yml"


def metrics_of(*arguments):
    return prometheus.parse(leakscan("report", *arguments, "--format", "prometheus").stdout)


def value(metrics, name):
    [(_, only)] = metrics[f"leakscan_{name}"]
    return only


def verdict(metrics):
    [shown] = [labels["verdict"] for labels, is_set in metrics["leakscan_verdict"] if is_set]
    return shown


def test_prometheus_scrapes_a_growing_job_and_the_rule_fires(tmp_path):
    with Watch(tmp_path, "trace.bin", "--metrics", "127.0.0.1:0", "--keep-watching") as watch:
        address = watch.address()

        def scrape():
            return prometheus.parse(prometheus.fetch(f"http://{address}/metrics"))

        waiting = scrape()
        assert verdict(waiting) == "inconclusive" and "leakscan_memory_bytes" not in waiting
        with prometheus.server(tmp_path, address, RULES) as ask, Keeper(tmp_path / "trace.bin") as job:

            def firing():
                return [
                    each["labels"]["alertname"]
                    for each in ask("alerts")["alerts"]
                    if each["state"] == "firing"
                ]

            job.epochs(10, 0)
            watch.await_epoch(10)
            assert verdict(scrape()) == "stable" and firing() == []
            job.epochs(10, 1024)
            wait_until(lambda: "LeakscanGrowing" in firing())
            [line] = ask("query?query=topk(1,leakscan_line_growth_bytes_per_second)")["result"]
            assert (Path(line["metric"]["file"]).name, int(line["metric"]["line"])) == KEEPS
        watch.await_end()
        assert scrape() == metrics_of(tmp_path / "trace.bin")


def test_the_rules_are_valid_and_fire_only_for_jobs_in_danger():
    execute([prometheus.program("promtool"), "check", "rules", RULES])
    execute([prometheus.program("promtool"), "test", "rules", PROGRAMS / "views/alert_cases.yml"])


def test_the_figures_are_the_reports():
    job = views.job_recording()
    found, metrics = job.report(), metrics_of(job.trace)
    assert (value(metrics, "growing"), value(metrics, "running"), verdict(metrics)) == (1, 0, "growing")
    assert value(metrics, "memory_bytes") == found["end"]["bytes"]
    assert value(metrics, "growth_bytes_per_second") == pytest.approx(
        found["growth"]["bytes_per_hour"] / 3600
    )
    assert value(metrics, "seconds_to_limit") == found["forecast"]["seconds_left"]
    sizes = {f"{Path(at['file']).name}:{at['line']}": size for at, size in metrics["leakscan_line_bytes"]}
    assert sizes[views.LARGE] == pytest.approx(36 * MIB, rel=0.02)

    too_short = metrics_of(job.trace, "--to", 2)
    assert (value(too_short, "growing"), verdict(too_short)) == (0, "inconclusive")
    assert "leakscan_seconds_to_limit" not in too_short


def test_labels_are_escaped_and_few(tmp_path):
    name = 'a"} 1\nforged{x="\\ é\x1b[2J'
    lines = "".join(f"    kept.append(b'x' * (size + {number}))\n" for number in range(60))
    script = f"""
import leakscan
kept = []
def keep(size):
{lines}
keep.__code__ = keep.__code__.replace(co_name={name!r}, co_qualname={name!r}, co_filename="long" * 500)
for _ in range(8):
    leakscan.epoch()
    keep(65536)
"""
    job = record(tmp_path, [sys.executable, "-c", script], ["--exact"], env=views.ENV)
    metrics = metrics_of(job.trace, "--metrics-label", 'run=a "b"')
    assert len(job.report()["findings"]) >= 60 and "forged" not in metrics
    assert len(metrics["leakscan_line_bytes"]) == 20
    assert len(metrics["leakscan_line_growth_bytes_per_second"]) == 10
    for labels, _ in metrics["leakscan_line_growth_bytes_per_second"]:
        assert labels["function"] == name.replace("\x1b", "\\u{1b}") and len(labels["file"]) <= 256
    assert all(labels["run"] == 'a "b"' for samples in metrics.values() for labels, _ in samples)


def test_a_textfile_is_replaced_in_one_step_and_stays_readable(tmp_path):
    trace, file = views.job_recording().trace, tmp_path / "job.prom"
    write = ["report", trace, "--format", "prometheus", "-o", file.name]
    leakscan(*write, cwd=tmp_path, umask=0o022)
    assert stat.S_IMODE(file.stat().st_mode) == 0o644
    first = file.read_text()
    with open(file) as being_read:
        leakscan(*write, "--to", 2, cwd=tmp_path)
        assert being_read.read() == first != file.read_text()
    assert os.listdir(tmp_path) == [file.name]


def test_bad_clients_and_a_closed_stdout_do_not_stop_the_metrics(tmp_path):
    with Keeper(tmp_path / "trace.bin") as job, Watch(
        tmp_path, "trace.bin", "--metrics", "127.0.0.1:0"
    ) as watch:
        watch.stdout.close()
        address = watch.address()
        host, port = address.split(":")

        def status(request):
            with socket.create_connection((host, port)) as client:
                client.sendall(request)
                return int(client.makefile("rb").readline().split()[1])

        with socket.create_connection((host, port)):
            assert status(b"\x16\x03\x01 no HTTP") == 400
            assert status(b"GET /trace.bin HTTP/1.1\r\n\r\n") == 404
            assert status(b"POST /metrics HTTP/1.1\r\n\r\n") == 405
            job.epochs(8, 1024)
            wait_until(lambda: "\nleakscan_growing 1\n" in prometheus.fetch(f"http://{address}/metrics?x=1"))
        refused = leakscan("watch", "trace.bin", "--metrics", address, cwd=tmp_path, status=2).stderr
        assert address in refused and "choose another port" in refused


def test_nothing_listens_unless_asked(tmp_path):
    with Watch(tmp_path, "never.bin") as watch:
        watch.await_message("waiting")
        listed = execute(["ss", "--listening", "--tcp", "--udp", "--processes"]).stdout
        assert f"pid={watch.pid}," not in listed


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--metrics", "9184"], "write 127.0.0.1:PORT"),
        (["--metrics-label", "run=1"], "needs --metrics"),
        (["--metrics-label", "line=1"], "is not verdict, file, line or function"),
        (["--metrics-label", "a b=1"], "a name has letters"),
        (["--metrics", "127.0.0.1:0", "--metrics-label", "a=1", "--metrics-label", "a=2"], "given twice"),
    ],
)
def test_bad_flags_are_refused_before_any_wait(flags, said):
    assert said in leakscan("watch", "never.bin", *flags, status=2).stderr
