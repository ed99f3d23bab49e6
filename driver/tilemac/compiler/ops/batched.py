"""A graph's product of two activations, cut up by the matmul tiler."""

import functools
import itertools
import math
from collections.abc import Iterator

from tilemac_spec.config import Config

from ..graph.builder import Builder, Fragment
from ..graph.fuse import Fusion
from ..graph.nodes import MatMul
from ..tile.layout import Piece
from .epilogue import Epilogue, store_sums
from .matmul import sum_block
from .matmul_tiling import choose_tiling
from .problem import MatmulProblem


def matmul(layer: Fusion, config: Config) -> Iterator[Fragment]:
    """The blocks of each product of the batch in turn."""
    node, epilogue = layer.head, Epilogue.of(layer)
    assert isinstance(node, MatMul)
    a, b = node.inputs
    (*batch, m, n), k = node.output.shape, a.shape[-1]
    a_shape, b_shape = a.shape, b.shape
    if math.prod(b.shape[:-2]) == 1:
        # Products that share their right operand are one tall product.
        batch, m = [1], m * math.prod(batch)
        a_shape, b_shape = (m, k), (k, n)
    # The tiler reads only how many products there are, not where they lie.
    items = ((0, 0, 0),) * math.prod(batch)
    problem = MatmulProblem(m=m, n=n, k=k, a_pitch=k, b_pitch=n, c_pitch=4 * n, batch=items)
    most_rows = functools.partial(epilogue.most_rows, config=config)
    cycles = functools.partial(epilogue.cycles, config=config)
    tiling = choose_tiling(problem, config, most_rows, cycles)

    def block(index: tuple[int, ...], pieces: tuple[Piece, Piece], builder: Builder) -> None:
        rows, columns = pieces
        item = [range(at, at + 1) for at in index]
        left, right = (
            builder.region(tensor, shape)
            .broadcast((*batch, *shape[-2:]))
            .cut(*item, *map(range, shape[-2:]))
            .view()
            for tensor, shape in ((a, a_shape), (b, b_shape))
        )
        zeros = {"a_zero": node.a_zero, "b_zero": node.b_zero}
        sums = sum_block(builder.kernel, left, right, rows, columns, tiling.k.pieces(), **zeros)
        builder.macs += sums.rows * sums.columns * k
        item += [range(start, start + size) for start, size in pieces]
        store_sums(builder, layer, sums, (*batch, m, n), item)

    blocks = itertools.product(itertools.product(*map(range, batch)), tiling.blocks())
    return (functools.partial(block, index, pieces) for index, pieces in blocks)
