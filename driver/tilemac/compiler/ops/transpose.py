"""A copy that changes which axis is contiguous, by transposing loads."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from tilemac_spec.config import Config

from ..graph.builder import Builder, Fragment
from ..graph.region import Region
from ..tile import parts
from ..tile.ir import MemorySpace
from ..tile.layout import LONGEST_SIDE, capacity
from .cuts import spans

#: So many tiles are on the chip at once, so that loads and stores overlap.
_BUFFERS = 4


def transposing_copy(
    regions: Callable[[Builder], list[Region]], scratch: Builder, config: Config
) -> Iterator[Fragment]:
    """The blocks that copy the first region to the second. Their last axis has one element."""
    source, target = regions(scratch)
    nbytes, axes = source.type.nbytes, range(len(source.shape) - 1)
    # A tile's rows run along the source's contiguous axis, and its columns along the target's.
    down, along = (region.strides.index(nbytes) for region in (source, target))
    others = sorted(set(axes) - {down, along}, key=source.shape.__getitem__)
    order = [*others, down, along]

    def block(ranges: Sequence[range], builder: Builder) -> None:
        source, target = (_with_axes(region, order).cut(*ranges) for region in regions(builder))
        turned = _with_axes(source, [*range(len(source.shape) - 2), -1, -2])
        tile = parts.load(builder.kernel, turned.whole_view(), transpose=True)
        builder.kernel.store(target.view(), tile)

    shape = _with_axes(target, order).shape
    room = min(capacity(MemorySpace.PARAMETER, config) // _BUFFERS, LONGEST_SIDE)
    # Both sides are whole beats where they can be. A square makes the longest bursts both ways.
    beat = max(1, config.bus_bytes // nbytes)
    width = max(math.isqrt(room // nbytes), room // nbytes // shape[-2] - beat)
    cuts = [spans(shape[-1], _whole(width, beat), min(beat, width))]
    room //= config.transposed_stride(len(cuts[0][0]), nbytes)
    cuts.append(spans(shape[-2], _whole(room, beat), min(beat, room)))
    cuts.append(spans(shape[-3], max(1, room // len(cuts[1][0]))))
    cuts += [spans(size, 1) for size in reversed(shape[:-3])]
    return (functools.partial(block, ranges) for ranges in itertools.product(*reversed(cuts)))


def _whole(count: int, unit: int) -> int:
    return count // unit * unit or count


def _with_axes(region: Region, order: Sequence[int]) -> Region:
    """Only these axes, in this order, after as many of one element as make three."""
    shape, strides = ([values[axis] for axis in order] for values in (region.shape, region.strides))
    spare = max(0, 3 - len(order))
    return region._replace(shape=(*[1] * spare, *shape), strides=(*[0] * spare, *strides))
