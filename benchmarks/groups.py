"""Two simulated devices against one: `python -m benchmarks.groups` prints the docs' table."""

import numpy as np

import tilemac as tm
from tilemac.runtime.group.shares import SPLITS
from tilemac.tools.bench.measure import check, measure
from tilemac.tools.bench.shapes import Shape
from tilemac.tools.operands import random_operands


def row(group: tm.DeviceGroup, shape: Shape) -> str:
    """One device's cycles, and the slower of two as a share of that, for each cut."""
    alone = measure(group.devices[0], shape).cycles
    a, b = random_operands(*shape)
    cells = [str(shape), f"{alone:,}"]
    for split in (*SPLITS, None):
        with group.profile() as profiles:
            product = group.matmul(a, b, split=split)
        check(group.devices[0], a, b, np.asarray(product))
        cells.append(f"{max(profile.cycles for profile in profiles) / alone:.3f}")
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    with tm.DeviceGroup(["sim", "sim"]) as pair:
        for sizes in [(512, 512, 512), (1, 1024, 1024), (16, 16, 16384)]:
            print(row(pair, Shape(*sizes)), flush=True)
