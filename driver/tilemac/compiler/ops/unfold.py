"""A partial im2col, done by the loads, for a convolution of few channels.

Each column of outputs gets its own copy of the pixels under the kernel's width, row after row.
A window is then one run of bytes, so a 7 x 7 x 3 kernel takes 10 passes of 16 and not 14.
"""

import itertools

from ..graph.nodes import Conv
from ..graph.region import Region
from ..tile import parts
from ..tile.builder import Kernel
from ..tile.ir import Tile, View


def unfold(kernel: Kernel, node: Conv, image: Region, rows: range, columns: range) -> Tile:
    """A tile with the window of each of these outputs as a row. `image` is a batch of one."""
    (taps_y, taps_x), (down, across), _ = node.window
    _, height, width, channels = image.shape
    top, run = rows.start * down - node.padding[0][0], taps_x * channels
    seen = range(top, top + node.window.span(0, len(rows)))
    inside = range(max(0, seen.start), min(height, seen.stop))

    def taps_inside(column: int) -> tuple[int, int]:
        left = column * across - node.padding[1][0]
        return max(0, -left), min(taps_x, width - left)

    if inside == seen and taps_inside(columns[0]) == taps_inside(columns[-1]) == (0, taps_x):
        tile = parts.empty(kernel, len(seen), run, image.type, len(columns))
    else:
        tile = kernel.fill(len(seen), run, image.type, node.input_zero, len(columns))
    for (first, stop), group in itertools.groupby(columns, taps_inside):
        alike = list(group)
        if inside and first < stop:
            left = alike[0] * across - node.padding[1][0] + first
            offset = image.offset + inside.start * image.strides[1] + left * channels
            size = len(inside), (stop - first) * channels
            source = View(
                image.slot,
                offset,
                *size,
                image.strides[1],
                image.type,
                len(alike),
                across * channels,
            )
            target = parts.part(
                tile,
                slice(inside.start - top, inside.stop - top),
                slice(first * channels, stop * channels),
                slice(alike[0] - columns.start, alike[-1] + 1 - columns.start),
            )
            parts.load(kernel, source, target)
    shape = len(rows), len(columns), taps_y * run
    return parts.strided(tile, shape, 0, len(seen) * run, down * run)
