"""The depthwise mode: each column is a FIR filter of one channel.

A column's activation registers become a delay line. The feeder scans a narrow strip of the image,
so that the line holds all of a window at once: 16 rows hold a 3 x 3 window of a strip 6 wide.
"""

from collections.abc import Sequence
from typing import Any

from amaranth import Const, Module, Mux, Signal

from tilemac_spec.commands import Matmul
from tilemac_spec.config import Config

from ...pipeline import delay
from ..records import DEPTHWISE_FIELDS, ROW_BITS, command_layout
from .interface import OPERAND

#: What a pass carries of its command.
CARRY = {name: command_layout(Matmul, depthwise=True)[name].shape for name in DEPTHWISE_FIELDS}


def channel_of(wave: Any, column: int, config: Config) -> Any:
    """A column's own operand. With `sparse`, each pair of operands starts a group of four."""
    if column >= config.rows:
        return Const(0, OPERAND)
    return wave.activations[column // 2 * 4 + column % 2 if config.sparse else column]


def delay_line(m: Module, column: Any, held: Sequence[Any], usual: Sequence[Any]) -> list[Any]:
    """What the registers `held` take next: in this mode the one above, and zeros as a pass starts.

    The mode itself goes on to the next column.
    """
    west = column.west
    m.d.comb += column.east.depthwise.eq(delay(m, west.depthwise, 1, name="depthwise"))
    shifted = [column.channel, *(Mux(west.swap, 0, register) for register in held[:-1])]
    return [Mux(west.depthwise, *pair) for pair in zip(shifted, usual, strict=True)]


def walk_sums(m: Module, point: Any, sent: Any) -> tuple[Any, Any]:
    """Whether the vector that is `sent` completes a window, and the accumulator row of its sum."""
    carry, first = point.carry, point.first.as_value().all()
    points_left = Signal.like(carry.lead_points, name="points_left", reset_less=True)
    lines_left = Signal.like(carry.lead_lines, name="lines_left", reset_less=True)
    next_row = Signal(ROW_BITS, reset_less=True)
    points = Mux(point.first.point, carry.lead_points, points_left)
    lines = Mux(first, carry.lead_lines, lines_left)
    row = Mux(first, point.at.accumulator, next_row)
    complete = ~points.any() & ~lines.any()
    with m.If(sent):
        m.d.sync += [
            points_left.eq(points - points.any()),
            lines_left.eq(lines - (lines.any() & point.last.point)),
            next_row.eq(
                row + complete + Mux(complete & point.last.point, carry.accumulator_gap, 0)
            ),
        ]
    return sent & complete, row
