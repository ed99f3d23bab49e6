import collections

import numpy as np
import pytest

import tilemac as tm
from tilemac_sim.probe.timeline import Timeline
from tilemac_spec.commands import COMMAND_BYTES, Scratchpad, Unit
from tilemac_spec.registers import CORE, CORE_BASE, HOST, Event

BUSY = "engine.units.matrix.busy"


@pytest.fixture
def device():
    with tm.open("sim:probe?stall=0.2&seed=3", config="tiny") as device:
        yield device


@pytest.fixture
def probe(device):
    return device._driver.transport


@pytest.fixture
def operands(rng):
    return rng.integers(-128, 128, (9, 10), np.int8), rng.integers(-128, 128, (10, 7), np.int8)


def test_watching_and_stopping_change_no_cycle(device, probe, operands):
    Timeline(probe)
    probe.stop(probe.accumulators, when={BUSY: 1})
    with tm.open("sim:cxxrtl?stall=0.2&seed=3", config="tiny") as plain:
        figures = []
        for each in (device, plain):
            with each.profile() as profile:
                result = each.matmul(*operands)
            figures.append((dict(profile.counters), each._driver.transport.now(), result.tolist()))
    assert figures[0] == figures[1]


def test_events_agree_with_the_counters(device, probe, operands):
    timeline = Timeline(probe)
    with device.profile() as profile:
        device.matmul(*operands)
        device.matmul(operands[0], operands[1][:, :3])
    counted = collections.Counter()
    for stretch in timeline.states():
        counted[stretch.counter] += stretch.end - stretch.start
    bursts, jobs, spans = timeline.bursts(), timeline.jobs(), timeline.commands()
    for burst in bursts:
        counted["bytes_written" if burst.write else "bytes_read"] += burst.nbytes
    assert counted == collections.Counter(profile.counters) - collections.Counter(clock=1 << 48)
    assert sum(job.end - job.start - 1 for job in jobs) == profile.counters["engine_cycles"]

    assert len(jobs) == 2
    for number, job in enumerate(jobs):
        own = [span for span in spans if span.job == number]
        assert sorted(span.place for span in own) == list(range(len(job.records) // COMMAND_BYTES))
        assert all(job.start < span.start < span.finish < job.end for span in own)
        assert all(span.command.UNIT is span.unit for span in own)
    by_place = {(span.job, span.place): span for span in spans}
    for burst in (burst for burst in bursts if not burst.fetch):
        span = by_place[burst.job, burst.place]
        assert span.unit is (Unit.STORE if burst.write else Unit.LOAD)
        assert span.start < burst.start <= burst.finish < span.finish


def test_work_that_is_read_ahead_belongs_to_its_own_job(device, probe, rng):
    a, timeline = rng.integers(-128, 128, (24, 24), np.int8), Timeline(probe)
    left = device.asarray(a)
    with device.stream() as stream:
        for columns in (24, 5, 17):
            stream.matmul(left, a[:, :columns])
    jobs, spans = timeline.jobs(), timeline.commands()
    for number, job in enumerate(jobs):
        own = [span for span in spans if span.job == number]
        assert sorted(span.place for span in own) == list(range(len(job.records) // COMMAND_BYTES))
        early = {span.unit for span in own if span.start <= job.start}
        assert early == ({Unit.LOAD} if number else set())
    by_place = {(span.job, span.place): span for span in spans}
    for burst in (burst for burst in timeline.bursts() if not burst.fetch):
        span = by_place[burst.job, burst.place]
        assert span.start < burst.start <= burst.finish < span.finish


def test_the_host_and_the_core_are_seen(device, probe, operands):
    timeline = Timeline(probe)
    device.matmul(*operands)
    writes = [access for access in timeline.mmio() if access.write]
    [doorbell] = [access for access in writes if access.address == HOST["doorbell"].address]
    [job] = timeline.jobs()
    assert doorbell.cycle < job.start
    seen = [(a.write, a.address - CORE_BASE, a.value) for a in timeline.core_accesses()]
    assert seen[0] == (False, CORE["take"].address, Event.TAKEN)
    assert seen[1] == (False, CORE["take"].address, Event.FINISHED)
    words = device._driver._link.core.image.words
    assert len(timeline.fetches()) > 10
    assert all(fetch.word == words[fetch.address // 4] for fetch in timeline.fetches())


def test_memories_hold_the_operands_and_the_product(device, probe):
    a, b = np.arange(12, dtype=np.int8).reshape(3, 4), -np.arange(16, dtype=np.int8).reshape(4, 4)
    product = device.matmul(a, b)
    assert a.tobytes() in probe.scratchpad(Scratchpad.ACTIVATION).tobytes()
    assert b.tobytes() in probe.scratchpad(Scratchpad.WEIGHT).tobytes()
    np.testing.assert_array_equal(probe.accumulators()[:3], product)


def test_each_multiplier_shows_its_own_operands(device, probe, operands):
    column = "engine.units.matrix.array.column_2."
    tap = probe.record([f"{column}activation_1", f"{column}weight_?", f"{column}product_*"])
    device.matmul(*operands)
    a, w, product = (
        tap.samples().signed(f"{column}{name}_1") for name in ("activation", "weight", "product")
    )
    assert product.min() < 0 < product.max()
    np.testing.assert_array_equal(product[1:], (a * w)[:-1])


def test_a_recording_keeps_to_its_bounds(device, probe, operands):
    start = probe.now()
    every, changes = probe.record([BUSY]), probe.record([BUSY], changes=True)
    window = probe.record([BUSY], cycles=range(start + 5, start + 9))
    small, wide = probe.record([BUSY], most_bytes=90), probe.record(["*.update__sums"])
    device.matmul(*operands)
    assert every.samples().cycles.tolist() == list(range(start, probe.now()))
    turns = np.flatnonzero(np.diff(every.samples()[BUSY], prepend=-1))
    assert changes.samples().cycles.tolist() == (start + turns).tolist()
    assert window.samples().cycles.tolist() == list(range(start + 5, start + 9))
    assert (len(small.samples()), small.samples().full_at) == (10, start + 10)
    assert max(wide.samples()["engine.units.accumulators.update__sums"]) >= 1 << 64


def test_a_stop_can_remove_itself_and_raise(device, probe, operands):
    seen = []

    def action():
        seen.append(probe.peek(BUSY))
        probe.remove(tap)
        raise LookupError("from the stop")

    tap = probe.stop(action, when={BUSY: 1})
    with pytest.raises(LookupError, match="from the stop"):
        device.matmul(*operands)
    assert seen == [1]
    a, b = operands
    np.testing.assert_array_equal(device.matmul(a, b), a.astype(int) @ b)


def test_mistakes_are_named(device, probe):
    with pytest.raises(ValueError, match=f"no signal named '{BUSY}y'; the nearest is {BUSY}"):
        probe.record([f"{BUSY}y"])
    with pytest.raises(ValueError, match="has 1 bits, so it is never 2"):
        probe.record([], when={BUSY: 2})
    tap = probe.record([BUSY])
    device.info()
    device.close()
    with pytest.raises(ValueError, match="read it before closing"):
        tap.samples()
    with pytest.raises(tm.DeviceNotFound, match="closed"):
        probe.accumulators()
