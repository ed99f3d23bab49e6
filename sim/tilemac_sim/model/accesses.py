"""What each command reads and writes, as grids of addresses."""

import enum
import functools
from collections.abc import Sequence
from typing import NamedTuple

from tilemac_spec.commands import Command, Fill, Load, Matmul, Scratchpad, ScratchpadWrite, Store
from tilemac_spec.config import Config
from tilemac_spec.floats import WORD_BYTES, FloatVector, Operand, Result, Source
from tilemac_spec.vector import TABLE_BYTES, Configure, Custom, Vector

from .grid import Grid

VALUE_BYTES = 4


class Space(enum.Enum):
    """A place that units share. The value names one of its addresses, for messages."""

    ACTIVATION = "activation scratchpad byte"
    WEIGHT = "weight scratchpad byte"
    PARAMETER = "parameter scratchpad byte"
    ACCUMULATORS = "accumulator row"
    MEMORY = "memory address"

    # Each access is filed under its space, and an Enum's own hash is a Python function.
    __hash__ = object.__hash__

    @classmethod
    def of(cls, scratchpad: Scratchpad) -> "Space":
        """The space that a scratchpad is."""
        return _SCRATCHPADS[scratchpad]


_SCRATCHPADS = {scratchpad: Space[scratchpad.name] for scratchpad in Scratchpad}


class Access(NamedTuple):
    """Addresses that one command touches. In memory, `slot` is the buffer it went through."""

    space: Space
    grid: Grid
    writes: bool = False
    slot: int = 0


def load_source(load: Load, base: int) -> Grid:
    """The memory that a load reads."""
    loops = (load.planes, load.plane_stride), (load.rows, load.row_stride)
    return Grid.in_memory(base + load.offset, load.length, *loops)


def scratchpad_target(write: ScratchpadWrite) -> Grid:
    """The scratchpad bytes that a load or a fill writes. A transposing one loops over elements."""
    loops = (write.planes, write.local_plane_stride), (write.rows, write.local_row_stride)
    if isinstance(write, Load) and write.local_element_stride:
        nbytes = write.element_width.nbytes
        elements = write.length // nbytes, write.local_element_stride
        return Grid(write.local, nbytes, *loops, elements)
    return Grid(write.local, write.length, *loops)


def steps(matmul: Matmul, config: Config) -> int:
    """How many tiles of weights cover one tap's depth."""
    return -(-matmul.depth // matmul.format.step(config.rows))


def _activation_loops(matmul: Matmul) -> list[tuple[int, int]]:
    lines, points = matmul.pass_shape
    return [
        (matmul.tiles, matmul.activation_tile_stride),
        (matmul.taps_y, matmul.activation_tap_y_stride),
        (matmul.taps_x, matmul.activation_tap_x_stride),
        (lines, matmul.activation_line_stride),
        (points, matmul.activation_point_stride),
    ]


def activations_used(matmul: Matmul, config: Config) -> Grid:
    """The activations that reach the result, by tile, tap_y, tap_x, line and point."""
    length = min(config.rows, config.cols) if matmul.depthwise else matmul.depth
    return Grid(matmul.activation, length * matmul.format.nbytes, *_activation_loops(matmul))


def activation_vectors(matmul: Matmul, config: Config) -> Grid:
    """The whole vectors that enter the array, in order. A tap's last may pass its depth."""
    loops = _activation_loops(matmul)
    width = matmul.format.vector_bytes(config.rows)
    loops.insert(3, (steps(matmul, config), width))
    return Grid(matmul.activation, width, *loops)


def weight_rows(matmul: Matmul, config: Config) -> list[Grid]:
    """The stored rows of the full steps, then of a short last step, where there are any.

    Each grid's loops are tile, tap_y, tap_x, step and row.
    """
    outer = (
        (matmul.tiles, matmul.weight_tile_stride),
        (matmul.taps_y, matmul.weight_tap_y_stride),
        (matmul.taps_x, matmul.weight_tap_x_stride),
    )
    format = matmul.format
    width, depth = config.cols * format.nbytes, format.step(config.rows)
    full, rest = divmod(matmul.depth, depth)
    runs = (0, full, format.stored_rows(depth)), (full, 1, format.stored_rows(rest))
    step, row = matmul.weight_step_stride, matmul.weight_row_stride
    return [
        Grid(matmul.weight + first * step, width, *outer, (count, step), (rows, row))
        for first, count, rows in runs
        if count and rows
    ]


def matmul_target(matmul: Matmul) -> Grid:
    """The accumulator rows that a matmul writes, by tile and then by line and point."""
    tiles = matmul.tiles, matmul.accumulator_tile_stride
    if matmul.depthwise:
        lines = matmul.lines, matmul.points + matmul.accumulator_gap
        return Grid(matmul.accumulator, 1, tiles, lines, (matmul.points, 1))
    return Grid(matmul.accumulator, 1, tiles, (matmul.lines * matmul.points, 1))


def store_source(store: Store | Vector, config: Config) -> Grid:
    """The accumulator rows that a store reads, by plane, row and tile."""
    planes = store.planes, store.accumulator_plane_stride
    tiles = -(-store.columns // config.cols), store.accumulator_tile_stride
    return Grid(store.accumulator, 1, planes, (store.rows, 1), tiles)


def store_bias(store: Store) -> Grid:
    """The parameter bytes that a store reads if it adds a bias."""
    return Grid(store.bias, VALUE_BYTES * store.columns)


def store_target(store: Store, base: int) -> Grid:
    """The memory that a store writes."""
    loops = (store.planes, store.plane_stride), (store.rows, store.row_stride)
    return Grid.in_memory(base + store.offset, VALUE_BYTES * store.columns, *loops)


def configure_sources(configure: Configure) -> dict[str, Grid]:
    """The parameter bytes that a Configure copies, by the field that holds their address."""
    columns = VALUE_BYTES * configure.columns
    lengths = {
        "biases": columns * configure.add_bias,
        "multipliers": columns * configure.scale_by_column,
        "shifts": columns * configure.scale_by_column,
        "table": TABLE_BYTES * configure.copy_table,
    }
    return {name: Grid(getattr(configure, name), size) for name, size in lengths.items() if size}


def vector_first(vector: Vector) -> Grid:
    """The parameter bytes of a first operand that lies there, by plane, row, tap_y and tap_x."""
    return Grid(
        vector.first,
        vector.columns * vector.first_width.nbytes,
        (vector.planes, vector.first_plane_stride),
        (vector.rows, vector.first_row_stride),
        (vector.taps_y, vector.tap_y_stride),
        (vector.taps_x, vector.tap_x_stride),
    )


def vector_second(vector: Vector) -> Grid:
    """The parameter bytes of the second operand, if there is one."""
    loops = (vector.planes, vector.second_plane_stride), (vector.rows, vector.second_row_stride)
    return Grid(vector.second, vector.columns * vector.second_width.nbytes, *loops)


def vector_sources(vector: Vector, config: Config) -> list[Access]:
    """A Vector's one or two operands."""
    if vector.from_accumulators:
        first = Access(Space.ACCUMULATORS, store_source(vector, config))
    else:
        first = Access(Space.PARAMETER, vector_first(vector))
    return [first, Access(Space.PARAMETER, vector_second(vector))] if vector.has_second else [first]


def vector_target(vector: Vector, config: Config, bases: Sequence[int]) -> Access:
    """The memory, or the scratchpad bytes, that a Vector writes."""
    columns = vector.columns
    if isinstance(vector, Custom) and vector.unit < len(config.units):
        unit = config.units[vector.unit]
        columns = columns if unit.elementwise else unit.outputs
    return _results(vector, columns * vector.width.nbytes, bases)


def float_source(command: FloatVector, operand: Operand, config: Config) -> Access:
    """What an operand reads, by plane and row, if it lies in the accumulators or a scratchpad."""
    return _float_source(operand, command.planes, command.rows, command.columns, config.cols)


@functools.lru_cache(maxsize=1 << 12)
def _float_source(operand: Operand, planes: int, rows: int, columns: int, cols: int) -> Access:
    source, (start, stride, plane_stride) = operand.source, operand.numbers
    if source.in_accumulators:
        tiles = -(-columns // cols), stride
        return Access(Space.ACCUMULATORS, Grid(start, 1, (planes, plane_stride), (rows, 1), tiles))
    width = 1 if source is Source.ROW else columns
    width *= 1 if source is Source.INT8 else WORD_BYTES
    return Access(Space.PARAMETER, Grid(start, width, (planes, plane_stride), (rows, stride)))


def float_sources(command: FloatVector, config: Config) -> list[Access]:
    """All that a FloatVector reads."""
    return [
        float_source(command, operand, config)
        for operand in command.operands
        if operand and (operand.source.in_parameters or operand.source.in_accumulators)
    ]


def float_targets(command: FloatVector, bases: Sequence[int]) -> list[Access]:
    """A FloatVector's results and then its reductions, where it has them."""
    targets = []
    if command.result is not Result.NONE:
        targets.append(_results(command, command.columns * command.result.nbytes, bases))
    if command.reduction:
        rows = command.planes * command.rows, command.reduced_stride
        targets.append(Access(Space.PARAMETER, Grid(command.reduced, WORD_BYTES, rows), True))
    return targets


def _results(vector: Vector | FloatVector, width: int, bases: Sequence[int]) -> Access:
    loops = (vector.planes, vector.plane_stride), (vector.rows, vector.row_stride)
    if vector.to_scratchpad:
        grid = Grid.in_memory(vector.offset, width, *loops)
        return Access(Space.of(vector.target), grid, writes=True)
    grid = Grid.in_memory(bases[vector.slot] + vector.offset, width, *loops)
    return Access(Space.MEMORY, grid, writes=True, slot=vector.slot)


def of(command: Command, config: Config, bases: Sequence[int]) -> list[Access]:
    """All that a command's result depends on, and all that it changes."""
    match command:
        case Load():
            return [
                Access(Space.MEMORY, load_source(command, bases[command.slot]), slot=command.slot),
                Access(Space.of(command.target), scratchpad_target(command), writes=True),
            ]
        case Fill():
            return [Access(Space.of(command.target), scratchpad_target(command), writes=True)]
        case Matmul():
            return [
                Access(Space.ACTIVATION, activations_used(command, config)),
                *(Access(Space.WEIGHT, rows) for rows in weight_rows(command, config)),
                Access(Space.ACCUMULATORS, matmul_target(command), writes=True),
            ]
        case Store():
            target = store_target(command, bases[command.slot])
            return [
                Access(Space.ACCUMULATORS, store_source(command, config)),
                *([Access(Space.PARAMETER, store_bias(command))] if command.add_bias else []),
                Access(Space.MEMORY, target, writes=True, slot=command.slot),
            ]
        case Configure():
            return [Access(Space.PARAMETER, grid) for grid in configure_sources(command).values()]
        case Vector():
            return [*vector_sources(command, config), vector_target(command, config, bases)]
        case FloatVector():
            return [*float_sources(command, config), *float_targets(command, bases)]
    raise NotImplementedError(f"the model cannot run {type(command).__name__}")
