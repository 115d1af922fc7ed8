"""Every host program, 100 times in a row. Run it with `-n 4`, or beside other work, for the load."""

import pytest
from support.hosts import MODES, NAMES, Host


@pytest.mark.parametrize("name", NAMES)
def test_a_hundred_times(name, tmp_path):
    host = Host(name, tmp_path)
    for turn in range(100):
        folder = tmp_path / str(turn)
        folder.mkdir()
        host.check(MODES[turn % len(MODES)], folder)
