"""What the vector unit's commands do to the bytes, once they are known to be in range."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from tilemac.transport.units import function_of
from tilemac_spec.commands import Scratchpad
from tilemac_spec.custom import UnitSpec
from tilemac_spec.floats import FloatVector
from tilemac_spec.vector import TABLE_BYTES, Combine, Configure, Custom, Vector, Width

from . import accesses
from .arithmetic import Values, clamp, low_bits, scale
from .datapath import Datapath
from .grid import ADDRESS_SPACE, Grid

#: About how many values are worked on at once, so that the temporaries stay in the host's cache.
_PIECE = 1 << 15
_JOINS: dict[Combine, np.ufunc] = {
    Combine.ADD: np.add,
    Combine.MAX: np.maximum,
    Combine.MIN: np.minimum,
}

#: Some planes, and some rows of each.
Piece = tuple[slice, slice]


def dtype_of(width: Width) -> str:
    """NumPy's name for an element."""
    return f"<i{width.nbytes}"


class VectorUnit:
    """The unit's own copies of the columns' values and of the table, which start as zeros."""

    def __init__(self, datapath: Datapath) -> None:
        self._datapath, self._config = datapath, datapath.config
        self._parameters = datapath.scratchpads[Scratchpad.PARAMETER]
        columns = self._config.vector_columns
        #: By the field of Configure that says where each is copied from.
        self.copies = {
            "biases": np.zeros(columns, np.int64),
            "multipliers": np.zeros(columns, np.int64),
            "shifts": np.zeros(columns, np.int64),
            "table": np.zeros(TABLE_BYTES, np.int64),
        }

    def configure(self, configure: Configure) -> None:
        """Copy in what the command names."""
        for name, grid in accesses.configure_sources(configure).items():
            copy = self.copies[name]
            values = grid.view(self._parameters).view("i1" if name == "table" else "<i4")
            for start in range(0, len(values), len(copy)):
                lap = values[start : start + len(copy)]
                copy[: len(lap)] = lap & 63 if name == "shifts" else lap

    def run(self, vector: Vector, settings: Configure, target: Grid) -> None:
        """Compute the results and write them."""
        taps = 1 if vector.from_accumulators else vector.taps_x
        for piece in pieces(vector, vector.columns * taps):
            results = self._finish(self._total(vector, settings, piece), settings)
            if isinstance(vector, Custom):
                results = _through(self._config.units[vector.unit], results)
            data = results.astype(dtype_of(vector.width), order="C").view(np.uint8)
            write_results(self._datapath, vector, target, piece, data)

    def _total(self, vector: Vector, settings: Configure, piece: Piece) -> np.ndarray:
        """The terms of each result, joined."""
        offset: Values = settings.first_offset
        multiplier: Values = settings.multiplier
        shift: Values = settings.shift
        columns = np.arange(vector.columns) % self._config.vector_columns
        if settings.add_bias:
            offset = offset + self.copies["biases"][columns]
        if settings.scale_by_column:
            multiplier, shift = self.copies["multipliers"][columns], self.copies["shifts"][columns]

        taps, join = self._taps(vector, piece), _JOINS.get(settings.combine)
        if join is None:
            taps = taps[:, :, -1:, -1:]
        terms = []
        for tap_y in range(taps.shape[2]):
            values = low_bits(taps[:, :, tap_y].astype(np.int64) + offset)
            across = scale(values, multiplier, shift, settings.rounding, settings.early)
            terms.append(join.reduce(across, axis=2) if join else across[:, :, 0])
        if vector.has_second:
            rows = accesses.vector_second(vector).view(self._parameters)[piece]
            second = rows.view(dtype_of(vector.second_width)).astype(np.int64)
            second = low_bits(second + settings.second_offset)
            factor = settings.second_multiplier if join else values[:, :, 0]
            terms.append(
                scale(second, factor, settings.second_shift, settings.rounding, settings.early)
            )
        return low_bits(functools.reduce(join, terms)) if join else terms[-1]

    def _taps(self, vector: Vector, piece: Piece) -> np.ndarray:
        """The first operand, by plane, row, tap_y, tap_x and column."""
        if vector.from_accumulators:
            source = accesses.store_source(vector, self._config)
            tiles = source.view(self._datapath.accumulators)[piece]
            return tiles.reshape(*tiles.shape[:2], 1, 1, -1)[..., : vector.columns]
        rows = accesses.vector_first(vector).view(self._parameters)[piece]
        return rows.view(dtype_of(vector.first_width))

    def _finish(self, total: np.ndarray, settings: Configure) -> np.ndarray:
        scaled = scale(
            total,
            settings.output_multiplier,
            settings.output_shift,
            settings.output_rounding,
            settings.output_early,
        )
        results = clamp(scaled + settings.output_offset, settings.low, settings.high)
        return self.copies["table"][results & 255] if settings.look_up else results


def write_results(
    datapath: Datapath, vector: Vector | FloatVector, target: Grid, piece: Piece, data: np.ndarray
) -> None:
    """Write a piece's bytes. Where rows overlap the later must win, so they then go one by one."""
    array = datapath.memory.array
    if vector.to_scratchpad:
        array = datapath.scratchpads[vector.target].view(np.uint8)
    if target.nests and not target.wraps:
        target.view(array)[piece] = data
        return
    (_, plane_stride), (_, row_stride) = target.loops
    for plane, row in np.ndindex(data.shape[:2]):
        start = target.start + (piece[0].start + plane) * plane_stride
        start += (piece[1].start + row) * row_stride
        array[np.arange(start, start + target.width) % ADDRESS_SPACE] = data[plane, row]


def pieces(vector: Vector | FloatVector, row_values: int) -> Iterator[Piece]:
    """Whole planes, or else rows of one plane, in order."""
    rows = max(1, _PIECE // row_values)
    planes = max(1, rows // vector.rows)
    starts = itertools.product(range(0, vector.planes, planes), range(0, vector.rows, rows))
    return ((slice(plane, plane + planes), slice(row, row + rows)) for plane, row in starts)


def _through(unit: UnitSpec, results: np.ndarray) -> np.ndarray:
    inputs = low_bits(results, unit.input_bits, signed=unit.input_signed).reshape(-1, unit.inputs)
    outputs = np.asarray(function_of(unit)(inputs))
    if outputs.shape != (len(inputs), unit.outputs) or outputs.dtype.kind not in "biu":
        raise ValueError(
            f"the function of unit {unit.name} must give integers of shape "
            f"{(len(inputs), unit.outputs)}, not {outputs.dtype} of shape {outputs.shape}"
        )
    outputs = low_bits(outputs.astype(np.int64), unit.output_bits, signed=unit.output_signed)
    return outputs.reshape(*results.shape[:2], -1)
