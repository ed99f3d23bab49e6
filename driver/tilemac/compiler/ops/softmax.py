"""The fixed-point softmax as blocks, each of which stays on the chip from its load to its store.

The vector unit reduces over rows, so each softmax is a column. Qn is a format with n integer bits
and 31 - n after the point.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tilemac_spec.config import Config
from tilemac_spec.vector import TABLE_BYTES, Combine, Rounding

from ..graph.builder import Builder, Fragment
from ..graph.nodes import Softmax
from ..graph.region import Region
from ..tile import parts
from ..tile.ir import MemorySpace, Tile, Type
from ..tile.layout import capacity
from ..tile.windows import Window
from ..vector.arithmetic import LARGEST_SHIFT, Arithmetic
from .cuts import MOST_TAPS, spans

#: The integer bits of the sum of exponentials, and where that sum saturates.
_SUM_BITS, _LARGEST_SUM = 12, 1 << 30
#: What an element and a column take on the chip, over all their passes.
_ELEMENT_BYTES, _COLUMN_BYTES = 16, 128
#: So that a chunk's sum and the saturated one before it fit 32 bits.
_LONGEST_CHUNK = 1024
#: Folding takes five more maps, which a shorter column does not repay.
_SHORTEST_FOLDED = 48


def softmax(node: Softmax, config: Config) -> Iterator[Fragment]:
    """A block is some whole columns. If they are too long for the chip, it reads them thrice."""
    length, count = node.output.shape
    room, lanes = capacity(MemorySpace.PARAMETER, config) // 2, max(1, config.vector_lanes)
    width = max(room // (length * _ELEMENT_BYTES + _COLUMN_BYTES) // lanes, 1) * lanes
    width = min(width, count, config.vector_columns, max(1, room // (4 * _COLUMN_BYTES)))
    longest = min(_LONGEST_CHUNK, max(1, (room // width - _COLUMN_BYTES) // _ELEMENT_BYTES))
    # Few columns would leave lanes idle, so `fold` neighbouring rows are seen as one.
    folds = width == count and length >= _SHORTEST_FOLDED
    fold = max(1, min(lanes // width, longest)) if folds else 1
    whole = length // fold * fold
    chunks = [*spans(whole, min(longest // fold, MOST_TAPS) * fold, fold), range(whole, length)]
    chunks = list(filter(None, chunks))
    for columns in spans(count, width):
        yield functools.partial(_block, node, chunks, columns, fold, length <= longest)


def _block(
    node: Softmax, chunks: Sequence[range], columns: range, fold: int, fits: bool, builder: Builder
) -> None:
    maps, kernel = _Maps(builder, len(columns), fold), builder.kernel
    source, target = (builder.region(t, (1, *t.shape)) for t in (node.inputs[0], node.output))

    def load(rows: range) -> Tile:
        return kernel.load(source.cut(range(1), rows, columns).view())

    load = functools.cache(load) if fits else load
    largest = total = None
    for rows in chunks:
        largest = maps.reduce(load(rows), largest, source.type, Combine.MAX)
    assert largest is not None

    def powers(rows: range) -> Tile:
        return maps.exponentials(node.exponentials, load(rows), largest)

    powers = functools.cache(powers) if fits else powers
    for rows in chunks:
        total = maps.reduce(powers(rows), total, Type.INT32, Combine.ADD, _SUM_BITS)
    assert total is not None

    type = node.output.type
    mantissa, shift = maps.normalise(total, node.output.shape[0], 62 - 8 * type.nbytes)
    inverse = maps.inverse(mantissa)
    how = Arithmetic(rounding=Rounding.HALF_AWAY, early=31, output_offset=type.limits[0])
    for rows in chunks:
        x = maps.folded(powers(rows))
        scale = {"multipliers": maps.repeated(inverse, x), "shifts": maps.repeated(shift, x)}
        part = target.cut(range(1), rows, columns)
        if x.columns > len(columns):
            part = Region.dense(part.slot, part.offset, (1, x.rows, x.columns), type)
        kernel.store(part.view(), kernel.map(x, type=type, arithmetic=how, **scale))


class _Maps:
    """The steps of one block, on tiles of `width` columns."""

    def __init__(self, builder: Builder, width: int, fold: int) -> None:
        self._builder, self._width, self._fold = builder, width, fold
        self._repeated: dict[Tile, Tile] = {}

    def folded(self, x: Tile) -> Tile:
        """The same elements in longer rows, if they divide so."""
        fold = 1 if x.rows % self._fold else self._fold
        return parts.reshape(x, 1, x.rows // fold, fold * x.columns)

    def repeated(self, row: Tile, like: Tile) -> Tile:
        """A value for each column, as one row of a tile that may be folded."""
        if like.columns == self._width:
            return row
        if row not in self._repeated:
            copies = self._map(parts.strided(row, (1, self._fold, row.columns), 0, 0, 0), row.type)
            self._repeated[row] = parts.reshape(copies, 1, 1, like.columns)
        return self._repeated[row]

    def reduce(
        self, x: Tile, before: Tile | None, type: Type, combine: Combine, shift: int = 0
    ) -> Tile:
        """All the rows, each shifted and rounded, and `before`, as one row."""
        if (wide := self.folded(x)).columns > x.columns:
            row = self._map(wide, type, taps=True, combine=combine, shift=shift)
            x, shift = parts.reshape(row, 1, self._fold, self._width), 0
        return self._map(
            x, type, before, taps=True, combine=combine, shift=shift, high=_LARGEST_SUM
        )

    def exponentials(self, table: np.ndarray, x: Tile, largest: Tile) -> Tile:
        """A table holds bytes, so each byte of the results is looked up in turn."""
        wide = self.folded(x)
        below = self._map(wide, Type.UINT8, self.repeated(largest, wide), multiplier=-1)
        below = parts.reshape(below, 1, 1, x.rows * x.columns)
        # The lower three bytes are unsigned, so they are stored less 128.
        tables = self._builder.constant(
            ("softmax", id(table)),
            lambda: (table ^ 0x808080).astype("<i4").view(np.int8).reshape(1, -1, 4).mT,
            Type.INT8,
        )
        kernel, halves = self._builder.kernel, []
        for pair in (0, 1), (2, 3):
            rows = (tables.cut(range(1), range(n, n + 1), range(TABLE_BYTES)) for n in pair)
            low, high = (
                kernel.map(below, type=Type.INT8, table=kernel.load(r.view())) for r in rows
            )
            halves.append(self._map(low, Type.INT16, high, first_offset=128, second_multiplier=256))
        whole = self._map(
            halves[0], Type.INT32, halves[1], first_offset=1 << 15, second_multiplier=1 << 16
        )
        return parts.reshape(whole, 1, x.rows, x.columns)

    def normalise(self, total: Tile, length: int, shift: int) -> tuple[Tile, Tile]:
        """The sum as a mantissa from 1/2 to 1 in Q0, and `shift` plus its base-2 logarithm.

        It is doubled as often as it could need. What goes too far saturates, and then wraps to the
        least int32 when 1 is added.
        """
        factors = [1 << _SUM_BITS - 1 - n for n in range(min(length.bit_length(), _SUM_BITS))]
        tries = self._map(total, Type.INT32, self._rows(factors), combine=Combine.MULTIPLY)
        wraps: dict[str, Any] = {"taps": True, "first_offset": 1}
        mantissa = self._map(tries, Type.INT32, combine=Combine.MAX, output_offset=-1, **wraps)
        count: dict[str, Any] = {"shift": 31, "rounding": Rounding.FLOOR, "output_multiplier": -1}
        count |= {"output_offset": shift, "high": LARGEST_SHIFT}
        return mantissa, self._map(tries, Type.INT32, **wraps, **count)

    def inverse(self, x: Tile) -> Tile:
        """1 / (2 x) in Q0, by three steps of Newton's method in Q2."""
        one, word = 1 << 29, Type.INT32
        start = self._rows([round(one * 48 / 17)])
        guess = self._map(x, word, start, multiplier=round(one * -32 / 17), shift=31)
        times: dict[str, Any] = {"combine": Combine.MULTIPLY, "second_shift": 31}
        for factor in 1, 1, 2:
            error = self._map(x, word, guess, output_multiplier=-1, **times)
            change = self._map(error, word, guess, first_offset=one, **times)
            guess = self._map(change, word, guess, multiplier=4, output_multiplier=factor)
        return guess

    def _rows(self, values: list[int]) -> Tile:
        """A constant with one of these values throughout each row."""
        rows = self._builder.constant(
            ("rows", *values, self._width),
            lambda: np.repeat(np.reshape(values, (1, -1, 1)), self._width, axis=2),
            Type.INT32,
        )
        return self._builder.kernel.load(rows.view())

    def _map(
        self, x: Tile, type: Type, y: Tile | None = None, *, taps: bool = False, **how: Any
    ) -> Tile:
        """With `taps`, all the rows of x are combined."""
        window = Window((1, x.rows if taps else 1))
        return self._builder.kernel.map(
            x, y, type=type, arithmetic=Arithmetic(**how), window=window
        )
