"""`sim?board=`: a board's own engine, controller and chip, in this process."""

import dataclasses

import numpy as np
import pytest

import tilemac as tm
from tests.transport.serial.lines import SDRAM_BOARD, TINY_BOARD
from tests.transport.serial.test_link import check_product
from tilemac.runtime.opening import open_with_float_lanes
from tilemac_hw.boards.board import find_board

URI = f"sim?board={SDRAM_BOARD}"


@pytest.fixture(scope="module")
def device():
    with tm.open(URI) as opened:
        yield opened


@pytest.mark.parametrize("name", [SDRAM_BOARD, TINY_BOARD], ids=["sdram", "block RAM"])
def test_it_is_the_board_and_copies_take_no_time(name, rng):
    board = find_board(name)
    with tm.open(f"sim?board={name}") as device:
        info, transport = device.info(), device._driver.transport
        assert device.config == board.config
        assert (info["clock_mhz"], info["memory_bytes"]) == (board.clock_mhz, board.memory_bytes)
        check_product(device, rng, 19, 35, 18)
        data, found, before = rng.bytes(1001), bytearray(1001), transport.now()
        transport.write_memory(board.memory_bytes - 1001, data)
        transport.read_memory(board.memory_bytes - 1001, memoryview(found))
        assert (found, transport.now()) == (data, before)


def test_it_keeps_no_trace_and_names_a_device_that_does(device, rng, tmp_path):
    with device.profile() as profile:
        check_product(device, rng)
    with pytest.raises(ValueError, match="open the device as 'sim:probe',"):
        profile.save(tmp_path / "trace.json")


def test_other_devices_have_no_clock():
    with tm.open("model") as device:
        assert device.info()["clock_mhz"] is None


def test_a_language_model_does_not_replace_its_config():
    with open_with_float_lanes(URI) as device:
        assert device.config == find_board(SDRAM_BOARD).config


def test_the_host_and_the_engine_agree_on_where_the_far_end_is(device, rng):
    spacer = device._driver.context.allocate(31 << 20)
    check_product(device, rng, 9, 21, 13)
    spacer.free()


@pytest.mark.parametrize(
    "source",
    [
        "load slot=x target=weight local=0 length=4096 rows=32 row_stride=4096",
        "store slot=x accumulator=0 columns=1024 rows=32 row_stride=4096",
    ],
    ids=["reads", "writes"],
)
def test_long_transfers_reach_95_percent_of_the_peak(device, source):
    x = np.zeros(32 * 4096, np.int8)
    with device.profile() as profile:
        device.execute(f".buffer x\n{source}", x=x)
    assert 0.95 <= x.nbytes / 2 / profile.cycles < 1


def test_the_chip_is_slower_than_the_reference_memory_and_says_so(device):
    assert (device.config.memory_bits, find_board(TINY_BOARD).config.memory_bits) == (16, 0)
    on_blocks = dataclasses.replace(find_board(SDRAM_BOARD), sdram="", memory_bytes=8192)
    assert (on_blocks.config.memory_bits, on_blocks.config.memory_latency) == (0, 0)


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("sim?board=ulx3s", "unknown board 'ulx3s'"),
        (f"{URI}&latency=10", "unknown option 'latency'.*takes board, vcd, firmware"),
        (f"sim:probe?board={SDRAM_BOARD}", "unknown option 'board'"),
    ],
)
def test_what_it_cannot_take(uri, message):
    with pytest.raises(ValueError, match=message):
        tm.open(uri)
