"""The chip's model keeps quiet at each limit of the data sheet, and objects one cycle inside it."""

import pytest

from tilemac_hw.soc.sdram import chips

from .chip import Chip

ALL_BANKS, LATENCY_2 = 1 << 10, 0x20
COMMANDS = {
    "activate": {"ras": 1},
    "read": {"cas": 1},
    "write": {"cas": 1, "we": 1, "drive": 1},
    "precharge": {"ras": 1, "we": 1},
    "close": {"ras": 1, "we": 1, "address": ALL_BANKS},
    "refresh": {"ras": 1, "cas": 1},
    "mode": {"ras": 1, "cas": 1, "we": 1, "address": LATENCY_2},
}
COMMANDS |= {"other": {"ras": 1, "bank": 1}, "mode3": COMMANDS["mode"] | {"address": 0x30}}
COMMANDS |= {"reserved": COMMANDS["mode"] | {"address": 0xA0}, "undriven": {"cas": 1, "we": 1}}
START = "20000 close 2 " + "refresh 7 " * 8 + "mode 2 "


def play(script, mhz=100, **wiring):
    """Commands, each followed by the cycles from it to the next."""
    chip = Chip(mhz, **wiring)
    for word in script.split():
        if word in COMMANDS:
            chip.clock(**COMMANDS[word])
        else:
            chip.clock(int(word) - 1)
    return chip


@pytest.mark.parametrize(
    ("rule", "script", "limit", "beyond"),
    [
        ("the pause", "{} close", 20000, 19999),
        ("tRP, from PRECHARGE to a REFRESH", "20000 close {} refresh", 2, 1),
        ("tRP, from PRECHARGE to ACTIVATE", START + "activate 9 precharge {} activate", 2, 1),
        ("tRCD", START + "activate {} read", 2, 1),
        ("tRCD", START + "activate {} write", 2, 1),
        ("tRAS, from", START + "activate {} precharge", 5, 4),
        ("tRAS, a row closes", START + "activate {} precharge", 10001, 10002),
        ("tRRD", START + "activate {} other", 2, 1),
        ("tWR", START + "activate 5 write {} precharge", 2, 1),
        ("tRFC", START + "refresh {} activate", 7, 6),
        ("tMRD", START + "mode {} activate", 2, 1),
        ("tHZ", START + "activate 2 read {} write", 3, 2),
        ("tREF", START + "{} precharge", 6_399_999, 6_400_000),
    ],
)
def test_each_time(rule, script, limit, beyond):
    # With its clock this early, the chip has left the data lines within a cycle.
    assert play(script.format(limit), lead_ns=7).failure == ""
    assert f"broken: {rule}" in play(script.format(beyond), lead_ns=7).failure


def test_a_late_clock_keeps_the_chip_on_the_lines_a_cycle_longer():
    assert "tHZ" in play(START + "activate 2 read 3 write").failure
    assert play(START + "activate 2 read 4 write").failure == ""


@pytest.mark.parametrize(
    ("rule", "script"),
    [
        ("start-up", "20000 close 2 " + "refresh 7 " * 7 + "mode 2 activate"),
        ("start-up", "20000 close 2 " + "refresh 7 " * 8 + "activate"),
        ("tRC, from ACTIVATE to the next", START + "activate 5 precharge 1 activate"),
        ("tRC, from ACTIVATE to a REFRESH", START + "activate 5 precharge 1 refresh"),
        ("every bank is closed", "20000 refresh"),
        ("every bank is closed", START + "other 9 precharge 9 refresh"),
        ("only a closed bank", START + "activate 9 activate"),
        ("need an open row", START + "other 9 read"),
        ("not a reserved one", START + "reserved"),
        ("drives the data lines", START + "activate 2 undriven"),
    ],
)
def test_each_rule_of_order(rule, script):
    assert rule in play(script).failure


def test_the_clock_must_suit_the_cas_latency():
    start = "30000 close 3 " + "refresh 9 " * 8
    assert "tCK, up to 100" in play(start + "mode", mhz=110).failure
    assert play(start + "mode3", mhz=110).failure == ""
    assert "tCK, up to 133" in play("30000 close 3 mode3", mhz=140).failure


def test_refreshes_must_keep_up_on_average():
    def after_a_round(interval):
        chip = play(START)
        for _ in range(8192 + 1):
            chip.clock(interval - 1)
            chip.clock(**COMMANDS["refresh"])
        return chip.failure

    assert after_a_round(chips.Timing.at(100).refi) == after_a_round(781) == ""
    assert "tREF" in after_a_round(782)


@pytest.mark.parametrize(
    ("lead_ns", "trip_ns", "right"),
    [
        *[(6.9, 4.5, True), (7.1, 4.5, False)],  # The word is gone too soon.
        *[(4, 7.9, True), (4, 8.1, False)],  # It comes too late.
        *[(1.4, 4.5, True), (1.2, 4.5, False)],  # The commands change too near the chip's edge.
    ],
)
def test_a_word_is_right_only_inside_its_valid_window(lead_ns, trip_ns, right):
    chip = play(START + "activate 2", lead_ns=lead_ns, trip_ns=trip_ns)
    chip.clock(**COMMANDS["write"], written=0x1234)
    chip.clock(**COMMANDS["write"], written=0xABCD, mask=0b01)
    chip.clock(**COMMANDS["read"])
    assert (chip.clock() == 0xAB34) == right


def test_no_chip_that_litedram_knows_is_slower_or_smaller():
    modules = pytest.importorskip("litedram.modules")
    ours, known = chips.Timing.at(100), [n for n in chips.COLUMN_BITS if hasattr(modules, n)]
    assert len(known) >= 4
    for name in known:
        chip = getattr(modules, name)(100e6, "1:1")
        geometry, theirs = chip.geom_settings, chip.timing_settings
        assert (geometry.bankbits, geometry.rowbits) == (chips.BANK_BITS, chips.ROW_BITS)
        assert geometry.colbits == chips.COLUMN_BITS[name]
        assert ours.refi <= theirs.tREFI
        for time in ("RP", "RCD", "WR", "RFC", "RAS"):
            assert getattr(ours, time.lower()) >= (getattr(theirs, f"t{time}") or 0)
