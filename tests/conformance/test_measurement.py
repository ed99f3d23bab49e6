"""Profiles and timestamps."""

import tilemac as tm

from .oracle import assert_exact, random_integers


def test_a_profile_covers_work_that_was_not_waited_for(shared_device, rng):
    a, w = random_integers(rng, (40, 48)), shared_device.asarray(random_integers(rng, (48, 32)))
    with shared_device.profile() as profile:
        products = [a @ w, a @ w]
    assert (profile.passes, profile.macs) == (2, 2 * 40 * 48 * 32)
    assert profile.bytes_written == sum(4 * product.size for product in products)
    assert profile.bytes_read > 2 * (a.size + w.size)
    peak = shared_device.config.rows * shared_device.config.cols
    assert profile.estimated_cycles > profile.macs / peak
    if shared_device.uri.startswith("model"):
        assert (profile.cycles, profile.utilization) == (None, None)
        assert "matrix_stall_load" not in profile.counters
    else:
        assert 0 < profile.utilization == profile.macs / (profile.cycles * peak) < 1
        assert 0 < profile.counters["matrix_stall_load"] < profile.cycles


def test_events_bracket_the_work_between_them(shared_device, rng):
    a = random_integers(rng, (48, 48))
    with shared_device.stream() as stream:
        start = stream.record()
        product = stream.matmul(a, a)
        end = stream.record()
        end.wait()
        assert start.done() and end.done()
    assert_exact(product, a, a)
    if shared_device.uri.startswith("model"):
        assert end.timestamp is None
    else:
        peak = shared_device.config.rows * shared_device.config.cols
        assert end.timestamp - start.timestamp > 48**3 / peak


def test_both_simulators_count_the_same_cycles_at_high_utilization(rng):
    a, b = random_integers(rng, (2, 256, 256))
    profiles = []
    for uri in "sim:verilator", "sim:cxxrtl":
        with tm.open(uri, config="default") as device, device.profile() as profile:
            assert_exact(device.matmul(a, b), a, b)
        profiles.append(profile)
    assert profiles[0].cycles == profiles[1].cycles
    assert profiles[0].utilization >= 0.9
