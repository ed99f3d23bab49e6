"""The model's vector unit: values worked by hand, its faults and its races."""

import dataclasses
import itertools

import numpy as np
import pytest

from tests.sim.model import literal
from tests.sim.model.test_engine import (
    COMMANDS,
    DATA,
    ENDS,
    NARROW,
    TINY,
    TRIPLE,
    load,
    matmul,
    new_engine,
    run,
)
from tilemac_sim.model import arithmetic, vector
from tilemac_sim.model.accesses import Space
from tilemac_spec.commands import Scratchpad, Unit
from tilemac_spec.encoding import encode
from tilemac_spec.faults import Cause, Fault
from tilemac_spec.vector import (
    INT32_MAX,
    INT32_MIN,
    Combine,
    Configure,
    Custom,
    Rounding,
    Vector,
    Width,
)

WITH_UNITS = dataclasses.replace(TINY, units=(TRIPLE, ENDS))
WORDS = {"width": Width.WORD, "first_width": Width.WORD, "second_width": Width.WORD}


def results(values, settings, command, count=None):
    engine = new_engine(WITH_UNITS)
    engine.scratchpads[Scratchpad.PARAMETER].view("<i4")[: len(values)] = values
    outcome = run(engine, [settings, command])
    assert (outcome.faults, outcome.races) == ([], [])
    return engine.memory.array[DATA:].view("<i4")[: count or command.columns].tolist()


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [
        (Rounding.HALF_UP, [-2, -1, 0, 1, 2, 3]),
        (Rounding.HALF_EVEN, [-2, -2, 0, 0, 2, 2]),
        (Rounding.HALF_AWAY, [-3, -2, -1, 1, 2, 3]),
        (Rounding.FLOOR, [-3, -2, -1, 0, 1, 2]),
    ],
)
def test_ties(rounding, expected):
    settings = Configure(shift=1, rounding=rounding)
    assert results([-5, -3, -1, 1, 3, 5], settings, Vector(columns=6, **WORDS)) == expected


def test_scale_matches_exact_fractions_at_every_corner():
    corners = [INT32_MIN, INT32_MIN + 1, -(2**30), -3, -1, 0, 1, 5, 2**30, INT32_MAX]
    cases = list(itertools.product(corners, corners, (0, 1, 2, 30, 31, 32, 33, 61, 62, 63)))
    for rounding, early in itertools.product(Rounding, (0, 1, 31)):
        found = arithmetic.scale(*np.array(cases).T, rounding, early)
        assert found.tolist() == [literal.scale(*case, rounding, early) for case in cases]


def test_rounding_twice_differs_from_rounding_once():
    command = Vector(columns=1, **WORDS)
    assert [results([5], Configure(shift=2, early=n), command) for n in (0, 1)] == [[1], [2]]


def test_sums_wrap_but_the_last_is_clamped():
    command = Vector(columns=1, **WORDS)
    assert results([INT32_MAX], Configure(first_offset=1), command) == [INT32_MIN]
    assert results([INT32_MAX], Configure(output_offset=1), command) == [INT32_MAX]
    assert results([INT32_MAX], Configure(), Vector(columns=1, taps_x=2, **WORDS)) == [-2]


@pytest.mark.parametrize(("combine", "expected"), [*zip(Combine, (6, 7, -3, -21), strict=True)])
def test_joining_two_taps_and_a_second_operand(combine, expected):
    command = Vector(columns=1, taps_y=2, tap_y_stride=4, has_second=True, second=8, **WORDS)
    assert results([2, -3, 7], Configure(combine=combine), command) == [expected]


def test_a_unit_takes_low_bits_and_its_results_are_extended():
    assert results([1, 7, -1], Configure(), Custom(columns=3, **WORDS)) == [3, -11, 13]
    rows = {"rows": 2, "first_row_stride": 12, "row_stride": 8}
    command = Custom(unit=1, columns=3, **rows, **WORDS)
    assert results([1, 2, 3, 4, 5, 22], Configure(), command, 4) == [3, 1, 6, 4]


def test_a_unit_without_a_function_is_named():
    config = dataclasses.replace(TINY, units=(dataclasses.replace(TRIPLE, hash=99),))
    with pytest.raises(ValueError, match="cannot run the custom unit triple"):
        run(new_engine(config), [Configure(), Custom(columns=1)])


@pytest.mark.parametrize("piece", [1, 20, 50])
@pytest.mark.parametrize("row_stride", [3, 8])
def test_pieces_do_not_show(monkeypatch, piece, row_stride):
    monkeypatch.setattr(vector, "_PIECE", piece)
    engine = new_engine()
    oracle = literal.Literal(TINY, engine.memory, [DATA])
    strides = {"first_row_stride": 5, "first_plane_stride": 31, "plane_stride": 40}
    commands = [
        load(target=Scratchpad.PARAMETER, length=200, signal=Unit.STORE),
        Configure(wait=Unit.LOAD, first_offset=3),
        Vector(columns=7, rows=3, planes=5, row_stride=row_stride, **strides),
    ]
    assert not run(engine, commands).faults
    for command in commands:
        oracle.run(command)
    assert engine.memory.array[DATA:].tobytes() == oracle.spaces[Space.MEMORY][DATA:].tobytes()


RECORD, OUTSIDE = COMMANDS + 64, Cause.OUTSIDE_SCRATCHPAD
FAULTS = {
    "missing unit": (Custom(unit=2, columns=1), Cause.UNKNOWN_OPCODE, RECORD),
    "row length": (Custom(unit=1, columns=2), Cause.BAD_FIELD, RECORD),
    "biases": (Configure(add_bias=True, columns=2, biases=4089), OUTSIDE, 4089),
    "shifts": (Configure(scale_by_column=True, columns=1, shifts=4093), OUTSIDE, 4093),
    "table": (Configure(copy_table=True, table=3841), OUTSIDE, 3841),
    "tap": (Vector(columns=2, taps_x=2, tap_x_stride=4095), OUTSIDE, 4095),
    "second": (Vector(columns=1, has_second=True, second=4093, **WORDS), OUTSIDE, 4093),
    "target": (Vector(columns=2, to_scratchpad=True, offset=4095), OUTSIDE, 4095),
    "a step below 0": (
        Vector(columns=1, to_scratchpad=True, offset=5, rows=3, row_stride=2**32 - 3),
        OUTSIDE,
        2**32 - 1,
    ),
    "memory": (Vector(columns=2, offset=0x1FFF), Cause.WRITE_OUTSIDE_WINDOW, 0x6000),
    "accumulators": (
        Vector(columns=1, from_accumulators=True, accumulator=127, rows=2),
        Cause.OUTSIDE_ACCUMULATORS,
        128,
    ),
}


@pytest.mark.parametrize(("command", "cause", "address"), FAULTS.values(), ids=FAULTS)
def test_fault(command, cause, address):
    outcome = run(new_engine(WITH_UNITS), [Configure(), command], NARROW)
    assert outcome.faults == [Fault(cause, 1, address)]


def test_settings_end_with_their_submission_and_copies_do_not():
    engine = new_engine()
    engine.scratchpads[Scratchpad.PARAMETER][:256] = 42
    assert not run(engine, [Configure(copy_table=True)]).faults
    assert run(engine, [Vector(columns=1)]).faults == [Fault(Cause.BAD_FIELD, 0, COMMANDS)]
    engine.scratchpads[Scratchpad.PARAMETER][:256] = 0
    run(engine, [Configure(look_up=True), Vector(columns=1)])
    assert engine.memory.array[DATA] == 42


@pytest.mark.parametrize("command", [Configure(), Vector(columns=1), Custom(columns=1)])
def test_without_lanes_the_opcodes_are_unknown_whatever_their_fields(command):
    engine = new_engine(dataclasses.replace(TINY, lanes=0))
    for record in (encode([command]), encode([command])[:-1] + b"\x80"):
        assert run(engine, record).faults == [Fault(Cause.UNKNOWN_OPCODE, 0, COMMANDS)]


def test_writing_what_it_reads_is_a_race():
    def copy(offset):
        command = Vector(columns=4, to_scratchpad=True, target=Scratchpad.PARAMETER, offset=offset)
        return run(new_engine(), [Configure(), command]).races

    assert list(map(str, copy(3))) == [
        "command 1 races with itself for parameter scratchpad byte 0x3: "
        "a command may not write bytes that it reads"
    ]
    assert copy(4) == []


def test_one_units_wait_does_not_excuse_another():
    commands = [load(signal=Unit.MATRIX), matmul(wait=Unit.LOAD, activation=8), Configure()]
    (race,) = run(new_engine(), [*commands, Vector(columns=1, to_scratchpad=True)]).races
    assert race[:4] == (0, 3, Space.ACTIVATION, 0)


def test_only_rows_to_memory_are_counted():
    commands = [Configure(), Vector(columns=3, offset=1, width=Width.HALF, rows=2, row_stride=6)]
    counters = run(new_engine(), [*commands, Vector(columns=9, to_scratchpad=True)]).counters
    assert (counters["bytes_written"], counters["store_busy"]) == (12, 2 + 3)
