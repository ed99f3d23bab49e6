"""Which addresses a command reads and writes."""

from typing import NamedTuple

from tilemac_spec.commands import Command, Load, Matmul, ScratchpadWrite, Store
from tilemac_spec.config import Config

from .ir import Chip
from .layout import SCRATCHPADS, ceil_div

_MEMORIES = {scratchpad: memory for memory, scratchpad in SCRATCHPADS.items()}


class Access(NamedTuple):
    """The addresses `start + sum(i * stride)`, for each `i < count` of each (count, stride).

    A buffer in device memory counts as one address, 0, in the space named by its slot.
    """

    space: int | Chip
    writes: bool
    start: int = 0
    loops: tuple[tuple[int, int], ...] = ()


def footprint(command: Command, config: Config) -> list[Access]:
    """Everything that `command` touches."""
    if isinstance(command, Matmul):
        return _matmul(command, config)
    if isinstance(command, Store):
        return _store(command, config)
    assert isinstance(command, ScratchpadWrite)
    loops = (
        (command.planes, command.local_plane_stride),
        (command.rows, command.local_row_stride),
        (command.length, 1),
    )
    accesses = [Access(_MEMORIES[command.target], True, command.local, loops)]
    if isinstance(command, Load):
        accesses.append(Access(command.slot, False))
    return accesses


def _matmul(command: Matmul, config: Config) -> list[Access]:
    activations = (
        (command.tiles, command.activation_tile_stride),
        (command.taps_y, command.activation_tap_y_stride),
        (command.taps_x, command.activation_tap_x_stride),
        (command.lines, command.activation_line_stride),
        (command.points, command.activation_point_stride),
        (command.depth, 1),
    )
    sums = ((command.tiles, command.accumulator_tile_stride), (command.lines * command.points, 1))
    accesses = [
        Access(Chip.ACTIVATION, False, command.activation, activations),
        Access(Chip.ACCUMULATOR, True, command.accumulator, sums),
    ]
    whole_steps, rest = divmod(command.depth, config.rows)
    for first, steps, rows in (0, whole_steps, config.rows), (whole_steps, 1, rest):
        if steps and rows:
            weights = (
                (command.taps_y, command.weight_tap_y_stride),
                (command.taps_x, command.weight_tap_x_stride),
                (steps, command.weight_step_stride),
                (rows, command.weight_row_stride),
                (command.tiles, command.weight_tile_stride),
                (config.cols, 1),
            )
            start = command.weight + first * command.weight_step_stride
            accesses.append(Access(Chip.WEIGHT, False, start, weights))
    return accesses


def _store(command: Store, config: Config) -> list[Access]:
    sums = (
        (command.planes, command.accumulator_plane_stride),
        (ceil_div(command.columns, config.cols), command.accumulator_tile_stride),
        (command.rows, 1),
    )
    accesses = [
        Access(Chip.ACCUMULATOR, False, command.accumulator, sums),
        Access(command.slot, True),
    ]
    if command.add_bias:
        accesses.append(Access(Chip.PARAMETER, False, command.bias, ((4 * command.columns, 1),)))
    return accesses
