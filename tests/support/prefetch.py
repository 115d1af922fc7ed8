"""Fills the cache with the larger downloads, so that CI can fetch them while it compiles."""

from concurrent.futures import ThreadPoolExecutor

from support import pythons
from support.product import execute

# A module is compiled at its first import, which several tests would otherwise do at once. Compiling
# every installed file would take longer, since most are never imported.
FRAMEWORK_IMPORTS = ["import tensorflow, keras", "import lightning; from transformers import Trainer"]


def fetch_frameworks() -> None:
    for imports in FRAMEWORK_IMPORTS:
        execute([pythons.frameworks(), "-c", imports], timeout=None)


def fetch_from_conda() -> None:
    for version in (*pythons.VERSIONS, "2.7"):
        pythons.interpreter(version)
    pythons.go()


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        for download in [pool.submit(fetch_frameworks), pool.submit(fetch_from_conda)]:
            download.result()
