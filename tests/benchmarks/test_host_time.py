"""`make bench-host`, on small cases."""

import pytest

from benchmarks import host_time


@pytest.mark.parametrize("case", [("batch", 30, 3), ("convolution", 6, 4, 2)])
def test_a_case_passes_its_check_and_gives_its_time(case):
    assert host_time.seconds(host_time.ROOT, *case) >= 0


def test_a_row_says_whether_the_aim_is_met():
    assert host_time.row("work", "peer", 1, 8, 0.2)[4:] == ("0.125", "at most 0.2", "yes")
    assert host_time.row("work", "peer", 1, 8, 0.1)[-1] == "no"
