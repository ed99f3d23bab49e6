"""The transport against a board's gateware from its RMII pins inward, on simulated time."""

import random
from ipaddress import IPv4Address

import numpy as np
import pytest

from tests.conformance.oracle import random_integers
from tests.transport.serial.lines import SimulatedLine
from tests.transport.serial.test_link import (
    SESSION,
    check_product,
    check_products_despite_losses,
    read_memory,
)
from tilemac import DeviceNotFound, DeviceTimeout
from tilemac.transport.link.channel import Request
from tilemac.transport.link.line import SILENCE_SECONDS
from tilemac_sim.board.network import BOARD_IP, HOST_MAC
from tilemac_spec import link
from tilemac_spec.datagram import NUMBERS, PORT, Datagram, Kind
from tilemac_spec.link import Op

from .networks import TINY_BOARD, SimulatedNetwork, Weather, intact, lost, network_of


def recorder(kept):
    def record(payload):
        kept.append(payload)
        return intact(payload)

    return record


def session_of(transport):
    return transport.channel._line


@pytest.mark.parametrize("board", [TINY_BOARD, pytest.param("ulx3s-85f", marks=pytest.mark.boards)])
def test_bulk_transfers_carry_8_mb_a_second(board):
    network, data = SimulatedNetwork(board), random.Random(0).randbytes(32768)
    transport, answers = network.transport(), []
    read_memory(transport, 0, 1)  # A memory may take a while to start.
    network.inward, start = recorder(answers), network.seconds
    transport.write_memory(3, data)
    transport.channel.finish()
    middle = network.seconds
    assert len(answers) < len(data) / link.BURST_BYTES / 2
    assert read_memory(transport, 3, len(data)) == data
    for seconds in (middle - start, network.seconds - middle):
        assert 8e6 < len(data) / seconds < 12.5e6
    assert transport.channel.recoveries == 0


def test_only_the_boards_own_address_and_port_are_answered():
    wire, claim = network_of(TINY_BOARD), Datagram(Kind.CLAIM, 0, 7).pack()
    wire.ask_for(BOARD_IP + 1)
    assert (wire.run(50e-6), wire.board_mac) == ([], None)
    wire.ask_for(BOARD_IP)
    assert (wire.run(50e-6), wire.board_mac) == ([], b"\x02\x74" + BOARD_IP.packed)
    for elsewhere in [{"ip": BOARD_IP + 1}, {"ip": IPv4Address(2**32 - 1)}, {"port": PORT + 1}]:
        wire.send(claim, 4000, **elsewhere)
    wire.send(claim, 4001)
    assert wire.run(100e-6) == [(Datagram(Kind.CLAIMED, 7, 0).pack(), 4001)]


def test_a_write_leaves_without_waiting_for_a_read():
    network, sent = SimulatedNetwork(), []
    transport = network.transport()
    network.outward = recorder(sent)
    transport.write(SESSION, [1])
    assert len(sent) == 1


@pytest.mark.parametrize(("over_uart", "waits"), [(False, 4), (True, 21)])
def test_a_whole_window_fits_a_board_that_is_held_up(over_uart, waits):
    """WAITs hold the bridge until all has arrived, as a memory that stalled would."""
    network, data = SimulatedNetwork(), random.Random(1).randbytes(29 * 256)
    transport = (SimulatedLine(simulation=network.wire.board) if over_uart else network).transport()
    channel = transport.channel
    channel._has_room = lambda: True
    channel.post(Request(Op.WAIT) for _ in range(waits))
    transport.write_memory(0, data)
    assert link.WINDOW_BYTES - 2 * link.BURST_BYTES < channel._on_line <= link.WINDOW_BYTES
    channel.finish()
    assert read_memory(transport, 0, len(data)) == data
    assert channel.recoveries == 0


@pytest.mark.parametrize("seed", range(2))
def test_products_are_exact_in_bad_weather(rng, seed):
    network = SimulatedNetwork()
    network.outward, network.inward = Weather(0.15, seed), Weather(0.15, ~seed)
    with network.device() as device:
        check_products_despite_losses(device, rng)
    assert len(network.outward.events) == len(network.inward.events) == 4


def test_overlapping_writes_land_in_order_in_bad_weather():
    network, rng, expected = SimulatedNetwork(), random.Random(5), bytearray(4000)
    network.outward, network.inward = Weather(0.1, 1), Weather(0.2, 2)
    transport = network.transport()
    transport.write_memory(0, expected)
    for count in range(80):
        address, data = rng.randrange(1000), rng.randbytes(rng.choice([1, 9, 60, 60, 3000]))
        expected[address : address + len(data)] = data
        transport.write_memory(address, data)
        transport.write(SESSION, [count])
        if count % 20 == 19:
            assert read_memory(transport, 0, len(expected)) == expected
            assert transport.read([SESSION]) == [count]
    assert transport.channel.recoveries > 10


def test_old_packets_do_nothing_when_their_sequence_numbers_come_round_again():
    network, requests, replies = SimulatedNetwork(), [], []
    transport = network.transport()
    port, first = session_of(transport)._socket.port, transport.channel._next
    network.outward, network.inward = recorder(requests), recorder(replies)
    transport.write(SESSION, [1])
    assert transport.read([SESSION]) == [1]
    network.outward = network.inward = intact
    transport.write(SESSION, [2])
    transport.channel.post(Request(Op.READ_REGISTERS) for _ in range(link.SEQUENCES - 3))
    transport.channel.finish()
    assert transport.channel._next == first + link.SEQUENCES

    for payload in requests:
        network.launch(intact(payload), port, None)
    for payload in replies:
        network.launch(intact(payload), port, port)
    transport.write_memory(0, b"x")
    assert transport.read([SESSION]) == [2]
    assert read_memory(transport, 0, 1) == b"x"
    assert transport.channel.recoveries == 0


def test_the_datagrams_own_numbers_wrap():
    transport = SimulatedNetwork().transport()
    for value in range(1, 7):
        session_of(transport)._sent += NUMBERS // 3
        transport.write(SESSION, [value])
        assert transport.read([SESSION]) == [value]
    assert transport.channel.recoveries == 0


def test_all_that_an_earlier_host_sent_may_come_again():
    network, old = SimulatedNetwork(), []
    network.outward = recorder(old)
    earlier = network.transport()
    earlier.write(SESSION, [1])
    earlier.close()
    network.outward = intact
    transport = network.transport()
    transport.write(SESSION, [2])
    for payload in old:
        session_of(earlier)._socket.send(payload)
    assert transport.read([SESSION]) == [2]
    assert transport.channel.recoveries == 0


def test_strangers_change_nothing(rng):
    network, noise = SimulatedNetwork(), random.Random(3)
    stranger, phy = network.socket(), network.wire.phy
    with network.device() as device:
        transport = device._driver.transport
        ours = session_of(transport)
        for length in (0, 1, 12, 13, 14, 18, 1472):
            write = link.request(transport.channel._next, Op.WRITE_REGISTERS, bytes(40))
            for kind in Kind:
                stranger.send(
                    Datagram(kind, ours._session ^ 1 << length % 32, 1 << 30, write).pack()
                )
            stranger.send(noise.randbytes(length))
            for ethertype in (b"\x08\x00", b"\x08\x06", b"\x86\xdd"):
                phy.send(b"\xff" * 6 + HOST_MAC + ethertype + noise.randbytes(length))
            for payload in (
                noise.randbytes(length),
                Datagram(Kind.REPLIES, 0, 1 << 30, b"?").pack(),
            ):
                network.launch(intact(payload), 0, ours._socket.port)
            check_product(device, rng)
        assert transport.channel.recoveries == 0


def test_noise_on_the_pins_passes():
    network, noise = SimulatedNetwork(), random.Random(4)
    transport = network.transport()
    false_carrier, start_of_frame = b"\6" * 40, b"\5" * 31 + b"\7"
    for value, length in enumerate([0, 1, 4, 17, 30, 70, 150, 9000]):
        network.wire.phy.send_symbols(false_carrier)
        runt = bytes(noise.choices(range(4, 8), k=length))
        network.wire.phy.send_symbols(start_of_frame + runt)
        transport.write(SESSION, [value])
        assert transport.read([SESSION]) == [value]


@pytest.mark.parametrize("direction", ["outward", "inward"])
def test_a_board_that_falls_silent(direction):
    network = SimulatedNetwork()
    transport = network.transport()
    setattr(network, direction, lost)
    for attempt, error, words in [
        (lambda: transport.read([SESSION]), DeviceTimeout, "has fallen silent"),
        (network.transport, DeviceNotFound, "has been silent for 4 seconds"),
    ]:
        start = network.seconds
        with pytest.raises(error, match=words):
            attempt()
        assert SILENCE_SECONDS < network.seconds - start < SILENCE_SECONDS + 1


def test_a_network_that_passes_only_short_packets_is_named():
    network = SimulatedNetwork()
    transport = network.transport()
    network.outward = lambda payload: intact(payload) * (len(payload) < 100)
    with pytest.raises(DeviceTimeout, match="loses or damages too many packets"):
        transport.write_memory(0, b"x" * 256)
        transport.channel.finish()


def test_old_arrays_raise_after_a_reset(rng):
    network = SimulatedNetwork()
    with network.device() as device:
        weights = device.asarray(random_integers(rng, (8, 8)))
        np.asarray(weights)
        network.wire.board.reset()
        with pytest.raises(DeviceNotFound, match="was reset or reprogrammed"):
            np.asarray(weights)
    with network.device() as device:
        check_product(device, rng)


def test_the_last_to_open_has_the_board_on_either_link():
    network = SimulatedNetwork()
    uart = SimulatedLine(simulation=network.wire.board)
    holder = None
    for value, way in enumerate([network, network, uart, network]):
        earlier, holder = holder, way.transport()
        holder.write(SESSION, [value])
        holder.channel.finish()
        if earlier:
            with pytest.raises(DeviceNotFound, match="opened by another process"):
                earlier.write(SESSION, [99])
                earlier.channel.finish()
        assert holder.read([SESSION]) == [value]


def test_the_serial_link_works_with_no_clock_from_the_phy(rng):
    """That clock runs only while the network does, so here it never starts, and later stops."""
    network = SimulatedNetwork()
    uart = SimulatedLine(simulation=network.wire.board)
    with uart.device() as device:
        check_product(device, rng)
    reader = network.transport()
    reader.channel.post(Request(Op.READ_MEMORY, bytes(4) + b"\xff", 256) for _ in range(12))
    assert session_of(reader).receive()[0]
    with uart.device() as device:
        check_product(device, rng)
