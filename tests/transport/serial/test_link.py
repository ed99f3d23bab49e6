"""The transport against a board's gateware, on a line that runs on simulated time."""

import itertools
import random

import numpy as np
import pytest

from tests.conformance.oracle import assert_exact, random_integers
from tilemac import DeviceFault, DeviceNotFound, DeviceTimeout
from tilemac.transport.link.line import SILENCE_SECONDS
from tilemac_sim.board.simulation import State
from tilemac_spec import link
from tilemac_spec.registers import HOST, HOST_RAM_BASE

from .lines import Noise, SimulatedLine

SESSION = HOST["session"].address
LINE_RATE = link.DEFAULT_BAUD / link.BITS_PER_BYTE


def read_memory(transport, address, count):
    into = bytearray(count)
    transport.read_memory(address, memoryview(into))
    return into


def check_product(device, rng, m=9, k=13, n=6):
    a, b = random_integers(rng, (m, k)), random_integers(rng, (k, n))
    assert_exact(device.matmul(a, b), a, b)


def check_products_despite_losses(device, rng):
    for _ in range(6):
        check_product(device, rng, 17, 21, 10)
    assert device._driver.transport.channel.recoveries > 5


def test_bulk_transfers_fill_the_line_despite_a_slow_adapter():
    latency, data = 0.016, random.Random(0).randbytes(16384)
    line = SimulatedLine(latency=latency)
    transport = line.transport()
    start = line.seconds
    transport.write_memory(3, data)
    transport.channel.finish()
    middle = line.seconds
    assert read_memory(transport, 3, len(data)) == data
    # The adapter's delay is paid once, whatever the length.
    for seconds in (middle - start, line.seconds - middle):
        assert 0.9 <= len(data) / (seconds - latency) / LINE_RATE < 1


def test_a_small_matmul_takes_three_round_trips(rng):
    latency = 0.04
    line = SimulatedLine(latency=latency)
    with line.device() as device:
        for _ in range(2):
            start = line.seconds
            check_product(device, rng)
            assert (line.seconds - start) // latency == 3


def test_more_register_reads_than_the_board_can_queue():
    transport = SimulatedLine().transport()
    transport.write(HOST_RAM_BASE, range(100))
    addresses = [HOST_RAM_BASE + 4 * (n % 100) for n in range(1000)]
    assert transport.read(addresses) == [n % 100 for n in range(1000)]
    assert transport.channel.recoveries == 0


def test_sequence_numbers_wrap():
    transport = SimulatedLine(latency=0.016).transport()
    for value in range(300):
        transport.write(SESSION, [value])
    assert transport.read([SESSION]) == [299]
    assert transport.channel.recoveries == 0


@pytest.mark.parametrize("error", [-0.02, 0.02])
def test_a_rate_2_percent_off_damages_nothing(rng, error):
    with SimulatedLine(error=error).device() as device:
        check_product(device, rng, 20, 40, 12)
        assert device._driver.transport.channel.recoveries == 0


@pytest.mark.parametrize("seed", range(2))
def test_products_are_exact_on_a_noisy_line(rng, seed):
    line = SimulatedLine()
    line.outward, line.inward = Noise(0.002, seed), Noise(0.002, ~seed)
    with line.device() as device:
        check_products_despite_losses(device, rng)
    assert min(line.outward.events, line.inward.events) > 5


def test_overlapping_writes_land_in_order_on_a_noisy_line():
    line, rng, expected = SimulatedLine(latency=0.002), random.Random(5), bytearray(400)
    line.outward, line.inward = Noise(0.004, 1), Noise(0.003, 2)
    transport = line.transport()
    for count in range(120):
        address, data = rng.randrange(300), rng.randbytes(rng.randrange(1, 60))
        expected[address : address + len(data)] = data
        transport.write_memory(address, data)
        transport.write(SESSION, [count])
        if count % 20 == 19:
            assert read_memory(transport, 0, len(expected)) == expected
            assert transport.read([SESSION]) == [count]
    assert transport.channel.recoveries > 20


@pytest.mark.parametrize("direction", ["outward", "inward"])
def test_any_one_byte_may_be_lost(direction):
    """Losing the very last one leaves the line silent, with nothing wrong to be seen."""
    line = SimulatedLine()
    transport = line.transport()
    for lost in range(30 if direction == "outward" else 18):
        position, before = itertools.count(), transport.channel.recoveries
        setattr(line, direction, lambda data: bytes(b for b in data if next(position) != lost))  # noqa: B023
        transport.write(SESSION, [lost + 1])
        assert transport.read([SESSION]) == [lost + 1]
        assert transport.channel.recoveries == before + 1 or lost > 27


@pytest.mark.parametrize("direction", ["outward", "inward"])
def test_a_hopeless_line_is_named_and_stays_failed(direction):
    line = SimulatedLine()
    transport = line.transport()
    setattr(line, direction, Noise(0.05, 3))
    with pytest.raises(DeviceTimeout, match="too noisy to use at 3000000 baud"):
        transport.write_memory(0, bytes(256))
        read_memory(transport, 0, 256)
    setattr(line, direction, bytes)
    with pytest.raises(DeviceTimeout, match="too noisy"):
        transport.read([SESSION])


def test_a_board_that_falls_silent(rng):
    line = SimulatedLine()
    with line.device() as device:
        line.outward, start = lambda data: b"", line.seconds
        with pytest.raises(DeviceTimeout, match="has fallen silent"):
            check_product(device, rng)
    assert SILENCE_SECONDS < line.seconds - start < SILENCE_SECONDS + 1


def test_old_arrays_raise_after_a_reset(rng):
    line = SimulatedLine()
    with line.device() as device:
        weights = device.asarray(random_integers(rng, (8, 8)))
        np.asarray(weights)
        line.board.reset()
        for use in (lambda: np.asarray(weights), lambda: np.asarray(weights @ weights)):
            with pytest.raises(DeviceNotFound, match="was reset or reprogrammed"):
                use()
    with line.device() as device:
        check_product(device, rng)


def test_opening_after_a_host_was_killed_mid_frame_with_replies_owed(rng):
    line = SimulatedLine()
    sequence = line.transport().channel._next
    for number in range(sequence, sequence + 4):
        line.send(link.request(number, link.Op.READ_MEMORY, bytes([0, 0, 0, 0, 255])))
    line.send(link.request(sequence + 4, link.Op.WRITE_MEMORY, bytes(4) + b"x" * 200)[:100])
    transport = line.transport()
    assert read_memory(transport, 0, 8) == bytes(8)
    assert transport.channel.recoveries == 0


def test_opening_stops_a_job_left_running(rng):
    line = SimulatedLine()
    abandoned = line.device()
    operand = abandoned.asarray(np.ones((80, 80), np.int8))
    _ = operand @ operand
    abandoned._driver.transport.channel.finish()
    line.board.run(100, b"")
    assert State.RUNNING | State.BUSY in line.board.state
    with line.device() as device:
        assert State.RUNNING not in line.board.state
        check_product(device, rng)


@pytest.mark.parametrize("call", ["send", "receive"])
def test_ctrl_c_at_any_call_loses_no_write(call, monkeypatch):
    line = SimulatedLine()
    transport, original = line.transport(), getattr(line, call)
    for cut in range(3):
        calls = itertools.count()

        def interrupted(*data, cut=cut, calls=calls):
            if next(calls) == cut:
                original(*(part[:5] for part in data))
                raise KeyboardInterrupt
            return original(*data)

        transport.write(SESSION, [cut + 1])
        abandoned = bytearray(b"?" * 600)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(line, call, interrupted)
            transport.read_memory(0, memoryview(abandoned))
        assert transport.read([SESSION]) == [cut + 1]
        assert abandoned == b"?" * 600


def test_a_fault_lights_its_led():
    line = SimulatedLine()
    with line.device() as device:
        context = device._context
        assert State.FAULT not in line.board.state
        with pytest.raises(DeviceFault):
            context.submit(context.load(b"\xff" * 64)).wait()
        assert State.FAULT in line.board.state


def test_accesses_outside_are_refused_before_they_are_sent():
    transport = SimulatedLine().transport()
    assert transport.memory == range(60 * 1024)
    with pytest.raises(ValueError, match="2 bytes at 0xefff lie outside"):
        transport.write_memory(0xEFFF, b"ab")
    with pytest.raises(ValueError, match="registers from address 0x10000"):
        transport.read([0x10000])
    assert transport.read([]) == []
    assert read_memory(transport, 0xF000, 0) == b""
