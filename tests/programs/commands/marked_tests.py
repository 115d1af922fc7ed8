"""Tests that use the marker. The leaky ones lie between the others, which must not be blamed for them."""

import unittest

import pytest

kept = []


@pytest.mark.leakscan(max_growth="64KiB")
def test_leaky():
    kept.append(b"x" * (1 << 20))  # leaky


@pytest.mark.leakscan(max_growth="64KiB")
def test_clean():
    assert len(b"x" * (len(kept) << 10)) == len(kept) << 10


@pytest.mark.leakscan
def test_leaky_with_no_limit():
    kept.append(bytearray(b"y") * (2 << 20))  # no limit


@pytest.mark.leakscan("2MiB")
def test_leaky_within_its_limit():
    kept.append(bytearray(b"z") * (1 << 20))


@pytest.mark.leakscan("64KiB")
@pytest.mark.parametrize("case", range(2))
def test_cycles_are_collected(case):
    cycle = [bytearray(b"c") * (1 << 20)]
    cycle.append(cycle)


@pytest.mark.leakscan("64KiB", epochs=1)
def test_too_few_epochs():
    pass


@pytest.mark.leakscan("a lot")
def test_bad_size():
    pass


@pytest.mark.leakscan(max_grwth="1k")
def test_bad_argument():
    pass


@pytest.mark.leakscan("64KiB")
def test_own_failure():
    raise ValueError("the test's own failure")


class TestCase(unittest.TestCase):
    @pytest.mark.leakscan("64KiB")
    def test_leaky_method(self):
        kept.append(bytearray(b"m") * (1 << 20))  # method


def test_unmarked():
    pass
