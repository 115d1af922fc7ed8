"""Fills the cache with the larger downloads, so that CI can fetch them while it compiles."""

from concurrent.futures import ThreadPoolExecutor

from support import glibc, prometheus, pythons


def fetch_programs() -> None:
    for version in (*pythons.VERSIONS, "2.7"):
        pythons.interpreter(version)
    pythons.go()
    for version in ("2.17", glibc.OLD):
        glibc.sysroot(version)
    prometheus.program("promtool")


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        for download in [pool.submit(pythons.frameworks), pool.submit(fetch_programs)]:
            download.result()
