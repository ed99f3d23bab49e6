"""The sweep of the SDRAM's clock, and the test after flashing, on boards with planted faults."""

import contextlib
import re

import pytest

import tilemac as tm
from tests.transport.serial.lines import SDRAM_BOARD, SimulatedLine, built
from tests.transport.serial.test_link import check_product
from tilemac.tools.flash import sdram
from tilemac.transport import Uri
from tilemac_sim.board.simulation import Simulation
from tilemac_sim.board.transport import connect
from tilemac_sim.board.wiring import Wiring, line_set

PERIOD_NS, COLUMN_BITS = 10, 9


def line_to(**wiring):
    return SimulatedLine(simulation=Simulation(built(SDRAM_BOARD), wiring=Wiring(**wiring)))


def wired(nbytes=None, **wiring):
    """With no link, which would make these tests slow."""
    transport = connect(Uri("sim", options={"board": SDRAM_BOARD}), None, Wiring(**wiring))
    transport.memory = transport.memory[:nbytes]
    return contextlib.closing(transport)


@pytest.mark.parametrize(
    ("trip_ns", "lead_ns", "steps", "earliest", "latest"),
    [
        (4.5, 4, 48, 3, 8.7),  # The window lies across the start of the sweep.
        (2, 6, 48, 5.5, 8.7),  # Where the PLL starts, the data are gone too soon.
        (8.5, 4, 64, 2, 5.5),  # And here they come too late.
        (4.5, 2.5, 32, 3, 8.7),
    ],
)
def test_the_sweep_ends_in_the_middle_of_the_window(trip_ns, lead_ns, steps, earliest, latest, rng):
    line = line_to(trip_ns=trip_ns, lead_ns=lead_ns, steps=steps)
    with line.device() as device:
        window, step = sdram.read_window(device._driver.transport), PERIOD_NS / steps
        assert window.steps == steps
        assert window.width * step == pytest.approx(latest - earliest, abs=step)
        chosen = (window.chosen * step - lead_ns) % PERIOD_NS
        assert chosen == pytest.approx((earliest + latest) / 2, abs=step)
        check_product(device, rng, 3, 9, 5)


def test_the_same_circuit_passes_with_the_chip_of_64_mb_and_after_a_reset():
    line = line_to(column_bits=10)
    sdram.check_lines(line.transport(), COLUMN_BITS)
    line.board.reset()
    transport = line.transport()
    transport.memory = range(4096)
    passed = sdram.check_sdram(transport, COLUMN_BITS)
    assert re.search("all 4,096 bytes hold.* middle of the 2[78] phases of 48", passed)


def test_a_board_with_no_window_says_so():
    transport = line_to(trip_ns=13).transport()
    with pytest.raises(tm.DeviceFault, match=r"nothing like what was written.* No phase"):
        sdram.check_sdram(transport, COLUMN_BITS)


LINES = [f"DQ{n}" for n in (0, 7, 8, 15)] + ["DQM0", "DQM1", "BA0", "BA1"]
LINES += [f"A{n}" for n in (0, 1, 3, 9, 11, 12)]


@pytest.mark.parametrize(
    ("fault", "lines"),
    [(fault, [line]) for line in LINES for fault in ("stuck_low", "stuck_high")]
    + [("stuck_low", [f"A{n}"]) for n in (2, 4, 6, 7, 8, 10)]
    + [("stuck_high", ["A5"]), ("shorted", ["DQ2", "DQ3"]), ("shorted", ["A0", "A1"])],
    ids=str,
)
def test_a_bad_line_is_named(fault, lines):
    with wired(**{fault: line_set(lines)}) as transport, pytest.raises(tm.DeviceFault) as raised:
        sdram.check_lines(transport, COLUMN_BITS)
    assert re.findall(r"\b[A-Z]+\d+", str(raised.value)) == lines


@pytest.mark.parametrize("line", ["A2", "A4", "A7", "A10"])
def test_a_line_that_garbles_the_commands_is_among_the_suspects(line):
    with wired(stuck_high=line_set([line])) as transport:
        with pytest.raises(tm.DeviceFault, match="A2 to A8 and A10"):
            sdram.check_lines(transport, COLUMN_BITS)


# One whole job of the engine's, and part of another.
TESTED_BYTES = (16 + 56 + 12) * 1024


def test_a_sound_memory_passes_and_every_bit_has_been_both_ways():
    with wired(TESTED_BYTES) as transport:
        snapshots, write = [], transport.write_memory

        def before_each_pattern(address, data):
            if address == sdram.cells._SEEDS or not data:
                transport.read_memory(16384, memoryview(held := bytearray(TESTED_BYTES - 16384)))
                snapshots.append(held)
            write(address, data)

        sdram.check_lines(transport, COLUMN_BITS)
        transport.write_memory, transport.close = before_each_pattern, lambda: None
        sdram.check_cells(transport, COLUMN_BITS)
        before_each_pattern(0, b"")
    assert {a ^ b for a, b in zip(*snapshots[1:], strict=True)} == {0xFF}


@pytest.mark.parametrize(
    ("address", "bit", "place"),
    [
        (0x406, 0, "bank 1, row 0, column 3"),
        (0x4000, 15, "bank 0, row 4, column 0"),
        (TESTED_BYTES - 2, 9, "bank 3, row 20, column 511"),
    ],
)
def test_one_bad_bit_is_found(address, bit, place):
    with wired(TESTED_BYTES, bad_word=address // 2, bad_bits=1 << bit) as transport:
        with pytest.raises(tm.DeviceFault, match=f"^1 of .* DQ{bit}. .* {address:#x}: {place}"):
            sdram.check_cells(transport, COLUMN_BITS)
