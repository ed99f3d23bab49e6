"""How to cut one product among several devices, so that they finish together."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

from tilemac_spec.config import Config

from ...compiler.tile.layout import ceil_div
from ..matmul.shapes import Geometry

#: Each way to cut, and the size that it divides.
SPLITS = {"rows": "m", "columns": "n", "k": "k"}


class Shares(NamedTuple):
    """The range of the divided size that each device takes, and the slowest one's time."""

    split: str
    ranges: list[range]
    time: float


def share_out(
    geometry: Geometry, split: str, configs: Sequence[Config], speeds: Sequence[float]
) -> Shares:
    """The cut with the least time. A device that would only add to it gets an empty range."""
    sizes = {name: getattr(geometry, name) for name in SPLITS.values()}
    total = sizes[SPLITS[split]]

    def time(device: int, share: int) -> float:
        return _least_cycles(configs[device], **sizes | {SPLITS[split]: share}) / speeds[device]

    def within(limit: float) -> list[range]:
        ranges, start = [], 0
        for device in range(len(configs)):
            choices = range(1, total - start + 1)
            share = bisect.bisect_right(choices, limit, key=lambda share: time(device, share))
            ranges.append(range(start, start + share))
            start += share
        return ranges

    too_little, enough = 0.0, min(time(device, total) for device in range(len(configs)))
    while enough - too_little > 1e-6 * enough:
        middle = (too_little + enough) / 2
        if within(middle)[-1].stop == total:
            enough = middle
        else:
            too_little = middle
    ranges = within(enough)
    return Shares(split, ranges, max(time(n, len(r)) for n, r in enumerate(ranges) if r))


def _least_cycles(config: Config, *, m: int, n: int, k: int) -> float:
    """The busiest of the array, with its ragged tiles, and the memory's two directions."""
    passes = ceil_div(k, config.rows) * ceil_div(n, config.cols)
    moved = max(m * k + k * n, 4 * m * n)
    return max(passes * max(m, config.rows), moved / config.bus_bytes)
