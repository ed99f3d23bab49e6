"""The vector unit's commands. They share the store unit's queue, and run in order with stores.

`Configure` sets the arithmetic, and each `Vector` or `Custom` after it applies that to rows.
"""

import enum
from dataclasses import dataclass, field

from .commands import Command, Scratchpad, Unit, Width, _bits, _count
from .custom import MAX_UNITS

INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1
TABLE_BYTES = 256


class Rounding(enum.IntEnum):
    """How bits are dropped: to the nearest value with this rule for ties, or by FLOOR."""

    HALF_UP = 0
    HALF_EVEN = 1
    HALF_AWAY = 2
    FLOOR = 3


class Combine(enum.IntEnum):
    """How the terms of one result are joined."""

    ADD = 0
    MAX = 1
    MIN = 2
    MULTIPLY = 3


@dataclass(kw_only=True, slots=True)
class Configure(Command):
    """Set the arithmetic of the later `Vector` and `Custom` commands of this submission.

    One result is made from the taps of a first operand, and from a second operand if there is one.
    Sums wrap at 32 bits, except the last, which is only clamped:

        for x in taps:
            value = x + first_offset + (biases[column] if add_bias else 0)
            term = scale(value, multiplier, shift, rounding, early)
        if there is a second operand, x:
            factor = value if combine is MULTIPLY else second_multiplier
            term = scale(x + second_offset, factor, second_shift, rounding, early)
        total = the sum, the largest or the least of the terms; for MULTIPLY, the last of them
        y = scale(total, output_multiplier, output_shift, output_rounding, output_early)
        y = min(max(y + output_offset, low), high)
        result = the int8 table[y & 255] if look_up else y

    With `scale_by_column`, the first operand's multiplier and shift are its column's. `scale`
    divides an exact product by 2**shift, in two steps as some frameworks do:

        first = min(early, shift)
        p = (value * multiplier) / 2**first, rounded HALF_UP
        p = p / 2**(shift - first), by `rounding`
        saturate p to int32

    The unit has its own copy of the table, and of the three values of each of
    `Config.vector_columns` columns; column numbers wrap at that. This command copies them in from
    the parameter scratchpad. What it does not copy keeps its value, even between submissions.
    """

    OPCODE = 0x11
    UNIT = Unit.STORE

    combine: Combine = _bits(2, "How terms are joined.", Combine.ADD)
    add_bias: bool = _bits(1, "Add each column's bias to the first operand.", False)
    scale_by_column: bool = _bits(1, "Scale the first operand by each column's values.", False)
    look_up: bool = _bits(1, "Pass each result through the table.", False)
    first_offset: int = _bits(32, "Added to the first operand.", 0, signed=True)
    multiplier: int = _bits(32, "The first operand's multiplier.", 1, signed=True)
    shift: int = _bits(6, "Its shift.", 0)
    second_offset: int = _bits(16, "Added to the second operand.", 0, signed=True)
    second_multiplier: int = _bits(32, "The second operand's multiplier.", 1, signed=True)
    second_shift: int = _bits(6, "Its shift.", 0)
    rounding: Rounding = _bits(2, "How both operands are rounded.", Rounding.HALF_UP)
    early: int = _bits(5, "Bits of their shifts that are rounded off first.", 0)
    output_multiplier: int = _bits(32, "The total's multiplier.", 1, signed=True)
    output_shift: int = _bits(6, "Its shift.", 0)
    output_rounding: Rounding = _bits(2, "How the total is rounded.", Rounding.HALF_UP)
    output_early: int = _bits(5, "Bits of its shift that are rounded off first.", 0)
    output_offset: int = _bits(16, "Added to the scaled total: a zero point.", 0, signed=True)
    low: int = _bits(32, "The least result.", INT32_MIN, signed=True)
    high: int = _bits(32, "The largest result.", INT32_MAX, signed=True)
    columns: int = _bits(9, "Columns to copy the values of, for each of the two flags set.", 0)
    biases: int = _bits(18, "Address of the columns' int32 biases.", 0)
    multipliers: int = _bits(18, "Address of their int32 multipliers.", 0)
    shifts: int = _bits(18, "Address of their int32 shifts, of which the low 6 bits count.", 0)
    copy_table: bool = _bits(1, "Copy the table in.", False)
    table: int = _bits(18, "Address of the table's 256 bytes.", 0)


@dataclass(kw_only=True, slots=True)
class Vector(Command):
    """Compute planes of rows of results, by the latest `Configure`, which must exist.

    The first operand is in the accumulators, addressed as for a `Store`, or it is a window of taps
    in the parameter scratchpad. A second operand is in that scratchpad too:

        for plane, row, column:
            if from_accumulators:
                taps = [accumulators[as for a Store]]
            else:
                at = first + plane * first_plane_stride + row * first_row_stride
                taps = [parameters[at + tap_y * tap_y_stride + tap_x * tap_x_stride][column]
                        for tap_y, tap_x]
            if has_second:
                x = parameters[second + plane * second_plane_stride
                               + row * second_row_stride][column]
            at = offset + plane * plane_stride + row * row_stride
            (target[at] if to_scratchpad else memory[base + at])[column] = the result

    Each [column] counts in elements of that operand's width, and each row must lie in its
    scratchpad. A command may not write bytes that it reads. It sees all that the store unit's
    earlier commands wrote to a scratchpad.
    """

    OPCODE = 0x10
    UNIT = Unit.STORE

    # As far as `accumulator_plane_stride`, the fields lie where a Store has them.
    slot: int = _bits(4, "The buffer to write.", 0)
    to_scratchpad: bool = _bits(1, "Write to a scratchpad, and not to memory.", False)
    offset: int = _bits(32, "The first result's offset from the slot's base, or its address.", 0)
    accumulator: int = _bits(16, "The first accumulator row.", 0)
    columns: int = _count(16, "Values in a row.")
    accumulator_tile_stride: int = _bits(16, "Accumulator rows from C columns to the next C.", 0)
    rows: int = _count(16, "Rows in a plane.", 1)
    row_stride: int = _bits(32, "Bytes from one row of results to the next.", 0)
    planes: int = _count(16, "Planes.", 1)
    plane_stride: int = _bits(32, "Bytes from one plane of results to the next.", 0)
    accumulator_plane_stride: int = _bits(16, "Accumulator rows from one plane to the next.", 0)
    target: Scratchpad = _bits(2, "The scratchpad to write.", Scratchpad.ACTIVATION)
    width: Width = _bits(2, "The size of a result.", Width.BYTE)
    from_accumulators: bool = _bits(1, "The first operand is in the accumulators.", False)
    first: int = _bits(18, "Otherwise, its address.", 0)
    first_width: Width = _bits(2, "The size of its elements.", Width.BYTE)
    first_row_stride: int = _bits(18, "Its bytes from one row to the next.", 0)
    first_plane_stride: int = _bits(18, "Its bytes from one plane to the next.", 0)
    taps_x: int = _count(8, "Taps across its window.", 1)
    tap_x_stride: int = _bits(18, "Bytes from one such tap to the next.", 0)
    taps_y: int = _count(8, "Taps down its window.", 1)
    tap_y_stride: int = _bits(18, "Bytes from one such tap to the next.", 0)
    has_second: bool = _bits(1, "There is a second operand.", False)
    second: int = _bits(18, "Its address.", 0)
    second_width: Width = _bits(2, "The size of its elements.", Width.BYTE)
    second_row_stride: int = _bits(18, "Its bytes from one row to the next.", 0)
    second_plane_stride: int = _bits(18, "Its bytes from one plane to the next.", 0)


@dataclass(kw_only=True, slots=True)
class Custom(Vector):
    """A `Vector` whose results pass through a custom unit before they are written.

    Each unit has its own opcode, counted from this one, and that of a unit which the device lacks
    is unknown. The unit takes the low bits of each result, and what it gives is extended to
    `width`. A unit of one element takes any `columns`. For a unit of a row, `columns` must be its
    `inputs`, and each row written has its `outputs` values.
    """

    OPCODE = 0x80

    unit: int = field(
        default=0,
        metadata={
            "offset": 0,
            "width": (MAX_UNITS - 1).bit_length(),
            "doc": "The unit's place in `Config.units`.",
            "signed": False,
            "count": False,
        },
    )
