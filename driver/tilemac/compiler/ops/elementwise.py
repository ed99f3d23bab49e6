"""The layers that stream whole tensors through the vector unit: arithmetic, and copies."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from tilemac_spec.config import Config
from tilemac_spec.vector import TABLE_BYTES

from ..graph.builder import Builder, Fragment
from ..graph.fuse import Fusion
from ..graph.nest_fusion import Insert, written_part
from ..graph.nodes import Broadcast, Concat, Elementwise, Pad, Slice, Transpose, Update
from ..graph.region import Region
from ..graph.views import viewed
from ..tile.ir import MemorySpace
from ..tile.layout import LONGEST_SIDE, capacity
from .broadcasts import broadcast
from .cuts import spans
from .epilogue import count_tables, store_steps
from .transpose import transposing_copy

#: A larger tile gains little, and keeps the next layer waiting longer.
_TILE_STEPS = 512
_FEW_ELEMENTS = 256

#: The regions of a step, of one shape, with the result last. Constants get their place late.
Regions = Callable[[Builder], list[Region]]


def elementwise(layer: Fusion, scratch: Builder, config: Config) -> Iterator[Fragment]:
    """The blocks of element-wise nodes that run together."""
    assert isinstance(layer.head, Elementwise)
    steps, tensors = (layer.head, *layer.chain), (*layer.inputs, layer.output)
    if not layer.chain and (blocks := broadcast(layer.head, scratch, config)):
        return blocks

    def regions(builder: Builder) -> list[Region]:
        return [builder.region(tensor).broadcast(layer.output.shape) for tensor in tensors]

    def write(builder: Builder, parts: list[Region]) -> None:
        views = {tensor: part.view() for tensor, part in zip(tensors, parts, strict=True)}
        store_steps(builder, steps, {}, layer.output, views.__getitem__)

    inner = sum(step.output.type.nbytes for step in steps[:-1])
    return _stream(regions, write, scratch, config, inner, count_tables(steps))


def transpose(node: Transpose, scratch: Builder, config: Config) -> Iterator[Fragment]:
    """A copy from the input, read in the output's order."""

    def regions(builder: Builder) -> list[Region]:
        source = builder.region(node.inputs[0])
        strides = tuple(source.strides[axis] for axis in node.axes)
        return [
            source._replace(shape=node.output.shape, strides=strides),
            builder.region(node.output),
        ]

    source, _ = _coalesce(regions(scratch))
    if config.transpose and source.shape[-1] == 1 and source.type.nbytes in source.strides[:-1]:
        return transposing_copy(lambda builder: _coalesce(regions(builder)), scratch, config)
    return _stream(regions, _copy, scratch, config)


def copy_view(node: Slice | Broadcast, scratch: Builder, config: Config) -> Iterator[Fragment]:
    """A copy from part of the input, or one that repeats it."""

    def regions(builder: Builder) -> list[Region]:
        source = viewed(node, builder.region(node.inputs[0]))
        assert source is not None
        return [source, builder.region(node.output)]

    return _stream(regions, _copy, scratch, config)


def update(node: Update | Insert, scratch: Builder, config: Config) -> Iterator[Fragment]:
    """A copy into part of a state, or of a concatenation."""

    def regions(builder: Builder) -> list[Region]:
        whole = builder.region(node.output, written=True)
        return [builder.region(node.inputs[-1]), written_part(node, whole)]

    return _stream(regions, _copy, scratch, config)


def concat(node: Concat, scratch: Builder, config: Config) -> Iterator[Fragment]:
    """A copy of each input."""
    start = 0
    for number, tensor in enumerate(node.inputs):
        ranges = list(map(range, tensor.shape))
        ranges[node.axis] = range(start, start := start + tensor.shape[node.axis])
        yield from _stream(
            functools.partial(_into_part, node, number, ranges), _copy, scratch, config
        )


def pad(node: Pad, scratch: Builder, config: Config) -> Iterator[Fragment]:
    """A fill of the two slabs on each axis, and a copy into what they leave."""

    def fill(builder: Builder, parts: list[Region]) -> None:
        view, kernel = parts[0].view(), builder.kernel
        kernel.store(view, kernel.fill(view.rows, view.columns, view.type, node.value, view.planes))

    ranges = list(map(range, node.output.shape))
    for axis, (before, after) in enumerate(node.widths):
        size = node.output.shape[axis]
        for slab in filter(None, (range(before), range(size - after, size))):
            ranges[axis] = slab
            yield from _stream(
                functools.partial(_into_part, node, None, [*ranges]), fill, scratch, config
            )
        ranges[axis] = range(before, size - after)
    yield from _stream(functools.partial(_into_part, node, 0, ranges), _copy, scratch, config)


def _into_part(
    node: Concat | Pad, number: int | None, ranges: list[range], builder: Builder
) -> list[Region]:
    sources = [] if number is None else [builder.region(node.inputs[number])]
    return [*sources, builder.region(node.output).cut(*ranges)]


def _copy(builder: Builder, parts: list[Region]) -> None:
    builder.kernel.store(parts[1].view(), builder.kernel.load(parts[0].whole_view()))


def _stream(
    regions: Regions,
    write: Callable[[Builder, list[Region]], None],
    scratch: Builder,
    config: Config,
    inner_bytes: int = 0,
    tables: int = 0,
) -> Iterator[Fragment]:
    """Tile the regions. `scratch` is a builder that only serves to learn their shape.

    `inner_bytes` are those that each element needs on the chip between the steps.
    """

    def block(ranges: Sequence[range], builder: Builder) -> None:
        write(builder, [region.cut(*ranges) for region in _coalesce(regions(builder))])

    examples = _coalesce(regions(scratch))
    # Two tiles of each, and of a table, are on the chip at once.
    room = capacity(MemorySpace.PARAMETER, config) // 2 - max(1, tables) * TABLE_BYTES
    room = max(1, room // (inner_bytes + sum(it.type.nbytes for it in examples)))
    room = min(room, _TILE_STEPS * max(1, config.vector_lanes), LONGEST_SIDE)
    cuts = []
    for axis, size in enumerate(reversed(examples[0].shape)):
        cuts.append(spans(size, room if axis < 3 else 1))
        room //= len(cuts[-1][0])
    return (functools.partial(block, ranges) for ranges in itertools.product(*reversed(cuts)))


def _coalesce(regions: list[Region]) -> list[Region]:
    """The same elements on the fewest axes, yet at least three, with the last one contiguous."""
    # Each axis is its size and every region's stride, from the innermost out.
    axes = [(1, tuple(region.type.nbytes for region in regions))]
    for axis, size in reversed(list(enumerate(regions[0].shape))):
        strides = tuple(region.strides[axis] for region in regions)
        inner_size, inner = axes[-1]
        if strides == tuple(inner_size * stride for stride in inner):
            axes[-1] = inner_size * size, inner
        elif size > 1:
            axes.append((size, strides))
    # A tile has three axes. If the innermost hold next to nothing, the longest go in their place.
    if axes[3:] and math.prod(size for size, _ in axes[:3]) < _FEW_ELEMENTS:
        axes[1:] = sorted(axes[1:], key=lambda axis: -axis[0])
    axes += [(1, (0,) * len(regions))] * (3 - len(axes))
    shape, strides = zip(*reversed(axes), strict=True)
    return [
        region._replace(shape=shape, strides=own)
        for region, own in zip(regions, zip(*strides, strict=True), strict=True)
    ]
