"""A fused epilogue whose residual add runs on the array, as passes with diagonal weights.

The lanes requantise a block, the array adds it to the residual, and the lanes scale that sum. So
that neither waits for the other, each block is finished only after the next has been started.
"""

from collections.abc import Sequence

import numpy as np

from tilemac_spec.config import Config

from ..graph.builder import Builder
from ..graph.fuse import Fusion
from ..graph.line_buffers import OnChip
from ..tile import parts
from ..tile.ir import MemorySpace, Tile, Type
from ..tile.windows import Window
from ..vector.bounds import WORD
from ..vector.fusion import Chain, Term, chain_of
from ..vector.linear import LARGEST_WEIGHT
from .cuts import spans
from .epilogue import block_of, requantised, write_block


class ArrayAdd:
    """The epilogue of one layer that has a `linear` form, whose output is seen under `shape`."""

    def __init__(self, layer: Fusion, shape: tuple[int, ...], chip: OnChip, config: Config) -> None:
        self._layer, self._shape, self._chip, self._cols = layer, shape, chip, config.cols
        #: The block that was started last, and its two operands.
        self._started: tuple[Sequence[range], list[Tile]] | None = None

    def start(self, builder: Builder, sums: Tile, block: Sequence[range]) -> None:
        """Bring a block's operands to the activation scratchpad, and finish the block before."""
        head, operands = self._layer.head, []
        for tensor in self._layer.chain[0].inputs:
            if tensor == head.output:
                value = requantised(builder, head, sums, block[-1])
                operands.append(builder.emitter.tile(value, tensor.type))
            elif buffer := self._chip.buffers.get((tensor, MemorySpace.ACTIVATION)):
                operands.append(buffer.read((block[-3], block[-2], block[-1])))
            else:
                view = block_of(builder, tensor, self._shape, block)
                operands.append(builder.kernel.load(view))
        self.finish(builder)
        self._started = block, operands

    def finish(self, builder: Builder) -> None:
        """Add and write the block that was started last, if it is still to be finished."""
        if self._started is None:
            return
        (block, operands), self._started = self._started, None
        linear, kernel = self._layer.linear, builder.kernel
        assert linear is not None
        planes, rows, columns = parts.shape_of(operands[0])
        sums = parts.empty(kernel, rows, columns, Type.INT32, planes, sums=True)
        for group in spans(columns, self._cols, self._cols):
            these = slice(group.start, group.stop)
            for place, (tile, weight) in enumerate(zip(operands, linear.weights, strict=True)):
                b, zero = _diagonals(builder, weight, len(group))
                # With no dilation, every tap of the window is the same element.
                window = Window((b.rows // len(group), 1), dilation=(0, 1))
                a, into = parts.part(tile, columns=these), parts.part(sums, columns=these)
                kernel.dot(a, b, into, window=window, b_zero=zero, accumulate=place > 0)
        value = chain_of(linear.arithmetic, self._layer.output.type, Chain(Term(sums), WORD))
        write_block(builder, self._layer.output, value, self._shape, block, self._chip)


def _diagonals(builder: Builder, weight: int, size: int) -> tuple[Tile, int]:
    """Diagonal tiles that add up to `weight` times the identity, and their zero point."""
    whole, rest = divmod(abs(weight), LARGEST_WEIGHT)
    zero, pieces = -128 if weight > 0 else 127, [LARGEST_WEIGHT] * whole + [rest] * (rest > 0)
    tiles = np.sign(weight) * np.multiply.outer(pieces, np.eye(size, dtype=int)) + zero
    key = "diagonals", weight, size
    region = builder.constant(key, lambda: tiles.reshape(1, -1, size), Type.INT8)
    return builder.kernel.load(region.view()), zero
