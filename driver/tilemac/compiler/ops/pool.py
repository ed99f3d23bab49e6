"""A pool as blocks. It has no padding on the chip: positions at an edge get a smaller window."""

import bisect
import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from tilemac_spec.config import Config

from ...errors import CompileError
from ..cost import timing
from ..graph.builder import Builder, Fragment
from ..graph.line_buffers import OnChip
from ..graph.nodes import Pool
from ..tile import parts
from ..tile.ir import MemorySpace, Type
from ..tile.layout import LONGEST_SIDE, capacity, ceil_div, limits
from ..tile.windows import Window
from ..vector import timing as vector_timing
from ..vector.arithmetic import Arithmetic
from .cuts import MOST_TAPS, spans

#: What a tile costs besides its elements, in cycles.
_TILE_CYCLES = 100


class _Run(NamedTuple):
    """Along one axis: neighbouring output positions, and the part of the kernel in the image."""

    positions: range
    taps: range


def pool(node: Pool, config: Config, chip: OnChip | None = None) -> Iterator[Fragment]:
    """The edges go first, so that the next layer's first block finds them done."""
    regions = itertools.product(_runs(node, 0), _runs(node, 1))
    for along_h, along_w in sorted(
        regions, key=lambda runs: len(runs[0].positions) * len(runs[1].positions)
    ):
        arithmetic, taps = node.arithmetic, (len(along_h.taps), len(along_w.taps))
        if scale := node.by_count.get(taps[0] * taps[1]):
            arithmetic = replace(arithmetic, output_multiplier=scale[0], output_shift=scale[1])
        window = node.window._replace(taps=taps)
        size = len(along_h.positions), len(along_w.positions), node.output.shape[3]
        most_taps, tile = _choose(window, size, node.inputs[0].type.nbytes, config)
        tap_parts = list(itertools.product(*map(spans, (along_h.taps, along_w.taps), most_taps)))
        wholes = range(node.output.shape[0]), along_h.positions, along_w.positions, range(size[2])
        for part in itertools.product(*map(spans, wholes, (1, *tile))):
            yield functools.partial(_block, node, arithmetic, part, tap_parts, chip or OnChip())


def _runs(node: Pool, axis: int) -> list[_Run]:
    taps, stride, dilation = (pair[axis] for pair in node.window)
    size, before = node.inputs[0].shape[1 + axis], node.padding[axis][0]

    def inside(position: int) -> tuple[int, int]:
        start = position * stride - before
        return max(0, ceil_div(-start, dilation)), min(taps, ceil_div(size - start, dilation))

    runs, rest = [], range(node.output.shape[1 + axis])
    while rest:
        first, stop = inside(rest[0])
        if first >= stop:
            raise CompileError(f"the pool {node.name} has a window that lies wholly in its padding")
        # Both ends only fall as the window moves on, so an axis of any length takes a few steps.
        length = bisect.bisect_right(rest, -first - stop, key=lambda at: -sum(inside(at)))
        runs.append(_Run(rest[:length], range(first, stop)))
        rest = rest[length:]
    return runs


@functools.lru_cache(maxsize=256)
def _choose(
    window: Window, size: tuple[int, int, int], nbytes: int, config: Config
) -> tuple[tuple[int, int], tuple[int, int, int]]:
    """The largest kernel of one map, and the largest height, width and channels of its output."""
    room, lanes = capacity(MemorySpace.PARAMETER, config) // 3, max(1, config.vector_lanes)
    narrowest = min(size[2], lanes)
    if max(window.taps) > MOST_TAPS or window.span(0) * window.span(1) * narrowest * nbytes > room:
        # One position at a time, in parts whose totals pass from each to the next as int32.
        narrowest = min(narrowest, room // 8)
        elements = room // (narrowest * nbytes)
        along_w = min(MOST_TAPS, window.taps[1], ceil_div(elements, window.dilation[1]))
        elements //= (along_w - 1) * window.dilation[1] + 1
        return (min(MOST_TAPS, ceil_div(elements, window.dilation[0])), along_w), (1, 1, narrowest)

    choices, terms = [], [nbytes] * window.size
    for channels, width in itertools.product(limits(narrowest, size[2]), limits(1, size[1])):
        spare = room // (window.span(1, width) * channels * nbytes) - window.span(0)
        if spare >= 0 and max(channels, width) <= LONGEST_SIDE:
            tile = height, _, _ = (
                min(size[0], 1 + spare // window.stride[0], LONGEST_SIDE),
                width,
                channels,
            )
            rows = window.span(0, height) * window.span(1, width)
            loading = timing.traffic(rows, channels * nbytes, size[2] * nbytes, config)
            working = height * width * vector_timing.vector_row_cycles(channels, terms, 1, config)
            each = max(working, loading.cycles(config)) + _TILE_CYCLES
            count = (
                ceil_div(size[0], height) * ceil_div(size[1], width) * ceil_div(size[2], channels)
            )
            # The first tile's load overlaps nothing.
            choices.append((count * each + loading.busy, tile))
    return window.taps, min(choices)[1]


def _block(
    node: Pool,
    arithmetic: Arithmetic,
    part: tuple[range, ...],
    tap_parts: list[tuple[range, ...]],
    chip: OnChip,
    builder: Builder,
) -> None:
    (batch, *positions, channels), kernel = part, builder.kernel
    partial = Arithmetic(combine=arithmetic.combine, first_offset=arithmetic.first_offset)
    total = None
    for taps in tap_parts:
        window = node.window._replace(taps=(len(taps[0]), len(taps[1])))
        seen = []
        for axis in (0, 1):
            start = positions[axis].start * window.stride[axis] - node.padding[axis][0]
            start += taps[axis].start * window.dilation[axis]
            seen.append(range(start, start + window.span(axis, len(positions[axis]))))
        if buffer := chip.buffers.get((node.inputs[0], MemorySpace.PARAMETER)):
            tile = buffer.read((seen[0], seen[1], channels))
        else:
            tile = kernel.load(builder.region(node.inputs[0]).cut(batch, *seen, channels).view())
        if taps is not tap_parts[-1]:
            total = kernel.map(tile, total, type=Type.INT32, arithmetic=partial, window=window)
    finish = functools.partial(
        kernel.map, tile, total, type=node.output.type, arithmetic=arithmetic, window=window
    )
    # A pool is in no cascade, so its buffers have one lap.
    for buffer in chip.holding(node.output):
        for _, target in buffer.targets((positions[0], positions[1], channels)):
            finish()
            parts.redirect(kernel, target)
    if node.output not in chip.unstored:
        kernel.store(builder.region(node.output).cut(*part).view(), finish())
