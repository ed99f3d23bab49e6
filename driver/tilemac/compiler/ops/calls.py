"""A graph's calls of tile kernels and of custom units."""

import functools
from collections.abc import Iterator

from tilemac_spec.config import Config

from ..graph.builder import Builder, Fragment
from ..graph.nodes import KernelCall, Tensor, UnitCall
from ..tile.inline import inline_kernel
from ..tile.ir import View
from ..tile.parser import parse_kernel
from .custom import row_blocks
from .epilogue import store_steps

parsed = functools.lru_cache(maxsize=16)(parse_kernel)


def kernel_call(node: KernelCall) -> Iterator[Fragment]:
    """The kernel's own operations, with each view moved to where its tensor lies."""
    kernel, slots = parsed(node.kernel)
    tensors = {slot.index: t for slot, t in zip(slots, (*node.inputs, node.output), strict=True)}

    def inline(builder: Builder) -> None:
        def move(view: View) -> View:
            region = builder.region(tensors[view.slot])
            return view._replace(space=region.slot, offset=region.offset + view.offset)

        inline_kernel(builder.kernel, kernel, move)
        builder.macs += kernel.macs

    yield inline


def unit_call(node: UnitCall, scratch: Builder, config: Config) -> Iterator[Fragment]:
    """The blocks of a unit that is not fused after another node."""

    def matrix(builder: Builder, tensor: Tensor) -> View:
        size = tensor.nbytes // tensor.type.nbytes
        columns = size if node.unit.elementwise else tensor.shape[-1]
        return builder.region(tensor, (1, size // columns, columns)).view()

    def block(rows: range, columns: range, builder: Builder) -> None:
        def part(tensor: Tensor) -> View:
            width = len(columns) if node.unit.elementwise else tensor.shape[-1]
            return matrix(builder, tensor).part(rows.start, len(rows), columns.start, width)

        store_steps(builder, [node], {}, node.output, part)

    blocks = row_blocks(node.unit, matrix(scratch, node.inputs[0]), config)
    return (functools.partial(block, rows, columns) for rows, columns in blocks)
