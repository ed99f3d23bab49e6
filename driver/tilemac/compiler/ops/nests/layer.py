"""A nest as fragments: one kernel for each size of block, moved to each block's addresses."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator

from tilemac_spec.config import Config

from ...graph.builder import Builder, Fragment
from ...graph.nest import WEIGHTS, Form, Nest
from ...tile.inline import inline_kernel
from ...tile.ir import View
from .block import BlockKernel
from .product import sum_groups
from .program import program_of
from .tiling import Block, choose_block, cut_loop, depths


def nest_blocks(nest: Nest, config: Config) -> Iterator[Fragment]:
    """The blocks in the loops' order, so that a band of rows stays while the weights go past."""
    form, kept = nest.form, frozenset(map(nest.tensors.index, nest.outputs))
    useful = getattr(nest.nodes[0], "macs", 0) // math.prod(form.sizes)

    def add(ranges: tuple[range, ...], builder: Builder) -> None:
        sizes, starts = tuple(map(len, ranges)), [it.start for it in ranges]
        block, places = _block_kernel(form, kept, sizes, config), []
        for number, _, _, strides in block.accesses:
            if nest.weights and number == WEIGHTS:
                slot, offset = builder.weights(nest.weights)
            else:
                slot, offset = builder.place(nest.tensors[number], written=number in kept)
            places.append((slot, offset + sum(map(operator.mul, starts, strides))))

        def move(view: View) -> View:
            slot, offset = places[view.slot]
            return View(slot, offset + view.offset, *view[2:])

        inline_kernel(builder.kernel, block.kernel, move)
        builder.macs += useful * math.prod(sizes)

    largest = choose_block(form, kept, config)
    cuts = [cut_loop(form, at, longest, config) for at, longest in enumerate(largest)]
    return (functools.partial(add, ranges) for ranges in itertools.product(*cuts))


@functools.lru_cache(maxsize=512)
def _block_kernel(form: Form, kept: frozenset[int], sizes: Block, config: Config) -> BlockKernel:
    block = BlockKernel(sizes)
    if form.product:
        chunks = depths(form, choose_block(form, kept, config), config)
        sum_groups(block, form, sizes, chunks, config)
    for step in program_of(form, kept).passes:
        block.run(step)
    return block
