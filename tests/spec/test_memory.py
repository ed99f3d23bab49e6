from hypothesis import given, settings
from hypothesis import strategies as st

from tilemac_spec.memory import BURST_BEATS, PAGE_BYTES, bursts


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 2**32 - 1), st.integers(1, 5000), st.sampled_from([4, 8, 16, 32, 64]))
def test_bursts_tile_the_row_within_the_rules_of_axi(address, length, bus_bytes):
    done = 0
    for first, size in bursts(address, length, bus_bytes):
        last = first + size - 1
        assert first == (address + done) % 2**32
        assert first // PAGE_BYTES == last // PAGE_BYTES
        assert 0 <= last // bus_bytes - first // bus_bytes < BURST_BEATS
        done += size
    assert done == length


def test_bursts_wrap_round_the_address_space():
    assert list(bursts(2**32 - 3, 70, 4)) == [(2**32 - 3, 3), (0, 64), (64, 3)]
