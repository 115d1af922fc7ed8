import importlib.util
import os
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import sharing  # noqa: E402
from support.product import LEAKSCAN, PROCESSOR, SHIM, execute  # noqa: E402
from support.pythons import unavailable  # noqa: E402
from support.suites import UNSHARE  # noqa: E402

# The emulated machine has no browser. A test that needs one fails there.
if importlib.util.find_spec("playwright"):
    from support.browser import browser, open_report  # noqa: F401

collect_ignore = [] if PROCESSOR == "aarch64" else ["aarch64"]


@pytest.fixture(scope="session", autouse=True)
def folder_of_the_run(tmp_path_factory, worker_id):
    own = tmp_path_factory.getbasetemp()
    sharing.run_folder = (own if worker_id == "master" else own.parent) / "shared"
    sharing.run_folder.mkdir(exist_ok=True)


@pytest.fixture
def unshare():
    if execute([*UNSHARE, "--mount", "--pid", "--fork", "--mount-proc", "true"], status=None).returncode:
        unavailable("namespaces from unshare")
    return UNSHARE


@pytest.fixture
def public():
    """A folder that every user can enter, with the product in it."""
    if os.geteuid() != 0:
        unavailable("a second user, which needs root")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        for file in (LEAKSCAN, SHIM):
            shutil.copy(file, folder)
        yield Path(folder).resolve()
