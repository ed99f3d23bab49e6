"""A depthwise convolution as passes in the array's depthwise mode.

A pass slides a small kernel over a narrow strip at a stride of 1. A stride splits the kernel into
phases, each of which sees every other pixel, and a phase that the array's rows cannot hold is cut.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from ..tile import parts
from ..tile.builder import Kernel
from ..tile.ir import Tile
from ..tile.layout import Cut, ceil_div
from ..tile.windows import Pair, Window
from .cuts import spans

#: What a pass costs besides its vectors: mostly its command.
_PASS_CYCLES = 6


class Piece(NamedTuple):
    """Some of a kernel's rows and columns, which go over strips of at most `strip` outputs."""

    taps: tuple[range, range]
    #: The pixels of its phase from its first tap to its last, in height and width.
    extent: Pair
    strip: int

    def depth(self, strip: int) -> int:
        """The array's rows that it takes, on a strip so wide."""
        return (self.extent[0] - 1) * (strip + self.extent[1] - 1) + self.extent[1]

    def cycles(self, height: int, width: int, rows: int) -> int:
        """For one tile of channels. A pass lasts at least as long as its weights take to load."""
        lines, lead = height + self.extent[0] - 1, self.extent[1] - 1
        return sum(
            count * (max(lines * (strip + lead), rows) + _PASS_CYCLES)
            for strip, count in Cut.of(width, 1, self.strip).sizes()
        )


@functools.lru_cache(maxsize=4096)
def cut_kernel(window: Window, height: int, width: int, rows: int) -> tuple[Piece, ...]:
    """The quickest pieces for a block of outputs, on an array of so many rows."""
    phases, spacing = [], []
    for taps, stride, dilation in zip(*window, strict=True):
        period = stride // math.gcd(stride, dilation)
        phases.append([range(first, taps, period) for first in range(min(period, taps))])
        spacing.append(period * dilation // stride)

    def piece(taps: tuple[range, range]) -> Piece:
        tall, wide = ((len(it) - 1) * step + 1 for it, step in zip(taps, spacing, strict=True))
        strip = (rows - wide) // (tall - 1) - wide + 1 if tall > 1 else width * (wide <= rows)
        return Piece(taps, (tall, wide), min(strip, width))

    pieces: list[Piece] = []
    for ys, xs in itertools.product(*phases):
        cuts = []
        for tall, wide in itertools.product(range(1, len(ys) + 1), range(1, len(xs) + 1)):
            if piece((ys[:tall], xs[:wide])).strip > 0:
                cuts.append(list(map(piece, itertools.product(_runs(ys, tall), _runs(xs, wide)))))
        pieces += min(cuts, key=lambda cut: sum(it.cycles(height, width, rows) for it in cut))
    return tuple(pieces)


def _runs(taps: range, longest: int) -> list[range]:
    return [taps[start : start + longest] for start in range(0, len(taps), longest)]


class Filter:
    """The passes that make one block of sums, and the rows of weights that they need."""

    def __init__(self, window: Window, height: int, width: int, rows: int) -> None:
        self._window, self._height, self._width = window, height, width
        self.pieces = cut_kernel(window, height, width, rows)
        #: The rows of weights for each piece on each width of strip.
        self._weights: dict[tuple[Piece, int], slice] = {}
        self.depth = 0
        for piece in self.pieces:
            for strip, _ in Cut.of(width, 1, piece.strip).sizes():
                self._weights[piece, strip] = slice(self.depth, self.depth + piece.depth(strip))
                self.depth += piece.depth(strip)
        self.passes = sum(ceil_div(width, piece.strip) for piece in self.pieces)
        self.cycles = sum(piece.cycles(height, width, rows) for piece in self.pieces)
        #: Filters that agree in this have the same weights.
        self.form = tuple(self._weights)

    def lay_out(self, weights: np.ndarray, zero: int) -> np.ndarray:
        """[height, width, channels] as the array takes them: last first, and `zero` between."""
        laid = np.full((self.depth, weights.shape[2]), zero, np.int8)
        for (piece, strip), rows in self._weights.items():
            (ys, xs), (tall, wide) = piece.taps, piece.extent
            down = np.linspace(0, tall - 1, len(ys)).round().astype(int)
            across = np.linspace(0, wide - 1, len(xs)).round().astype(int)
            laid[rows][::-1][down[:, None] * (strip + wide - 1) + across] = weights[np.ix_(ys, xs)]
        return laid

    def apply(
        self, kernel: Kernel, image: Tile, weights: Tile, sums: Tile, zeros: Pair, *, add: bool
    ) -> None:
        """Put the filtered image in `sums`, or `add` it. `zeros` are the two zero points."""
        for piece in self.pieces:
            for strip in spans(self._width, piece.strip):
                planes, rows = (
                    self._seen(axis, piece, outputs)
                    for axis, outputs in enumerate((range(self._height), strip))
                )
                parts.depthwise_dot(
                    kernel,
                    parts.part(image, rows=rows, planes=planes),
                    parts.part(weights, rows=self._weights[piece, len(strip)]),
                    parts.part(sums, rows=slice(strip.start, strip.stop)),
                    window=Window(piece.extent),
                    a_zero=zeros[0],
                    b_zero=zeros[1],
                    accumulate=add or piece is not self.pieces[0],
                )

    def _seen(self, axis: int, piece: Piece, outputs: range) -> slice:
        stride = self._window.stride[axis]
        start = outputs.start * stride + piece.taps[axis].start * self._window.dilation[axis]
        return slice(start, start + (len(outputs) + piece.extent[axis] - 2) * stride + 1, stride)
