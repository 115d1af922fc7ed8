import pytest

pytest.register_assert_rewrite("support")

from support import sharing  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def folder_of_the_run(tmp_path_factory, worker_id):
    own = tmp_path_factory.getbasetemp()
    sharing.run_folder = (own if worker_id == "master" else own.parent) / "shared"
    sharing.run_folder.mkdir(exist_ok=True)
