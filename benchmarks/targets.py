"""Each figure that the project aims for, and the measurement that says whether it is met."""

import json
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tilemac as tm
from tilemac.tools.bench.measure import Measurement, check, measure
from tilemac.tools.bench.shapes import Shape, random_shapes
from tilemac.tools.operands import random_operands
from tilemac_build import process, progress

#: The shapes for which SCALE-Sim is run too.
PEER_SHAPES = Shape(64, 64, 64), Shape(256, 256, 256), Shape(35, 700, 512)
#: The cost model's constants were set without looking at shapes from this seed.
HELD_OUT_SEED = 1000


class Target(NamedTuple):
    """A measured figure beside its aim. `style` formats both."""

    work: str
    reached: float
    aim: float
    style: str
    at_least: bool = True

    def cells(self) -> list[str]:
        """A row of the table of targets."""
        met = self.reached >= self.aim if self.at_least else self.reached <= self.aim
        aim = f"at {'least' if self.at_least else 'most'} {self.style.format(self.aim)}"
        return [self.work, self.style.format(self.reached), aim, "yes" if met else "**no**"]


def run(uri: str, shapes: list[Shape], config: str = "default") -> list[Measurement]:
    """Measure these shapes in turn on one device."""
    measured = []
    with tm.open(uri, config=config) as device, progress.task(uri, len(shapes)) as task:
        for shape in shapes:
            measured.append(measure(device, shape))
            task.advance()
    return measured


def utilisation(table: dict[Shape, Measurement]) -> list[Target]:
    """The share of the array that the well-known shapes use."""
    aims = {
        Shape(1024, 1024, 1024): 0.995,
        Shape(256, 256, 256): 0.98,
        Shape(64, 64, 64): 0.66,
        Shape(35, 700, 512): 0.9,
    }
    cases = [(str(shape), table[shape], aim) for shape, aim in aims.items()]
    cube = Shape(512, 512, 512)
    cases.append((f"{cube}, `latency=200`", run("sim?latency=200", [cube])[0], 0.95))
    cases.append((f"{cube} on `large`", run("sim", [cube], "large")[0], 0.95))
    return [
        Target(f"Utilisation, {work}", it.utilization, aim, "{:.2%}") for work, it, aim in cases
    ]


def any_shape(table: dict[Shape, Measurement]) -> list[Target]:
    """The worst share of the bound, and the estimate's error, with shapes kept for the purpose."""
    long = run("sim", random_shapes(60, HELD_OUT_SEED, 50_000, 100_000))
    short = run("sim", random_shapes(40, HELD_OUT_SEED, 100, 20_000))
    errors = [abs(it.estimated_cycles / it.cycles - 1) for it in long + short]
    long += [it for it in table.values() if it.share_of_padded_bound * it.cycles >= 50_000]
    worst = min(long, key=lambda it: it.share_of_padded_bound)
    work = f"Share of the padded bound, worst of {len(long)} long shapes ({worst.shape})"
    error = f"Error of the estimate on {len(errors)} random shapes"
    return [
        Target(work, worst.share_of_padded_bound, 0.9, "{:.1%}"),
        Target(f"{error}, median", statistics.median(errors), 0.05, "{:.1%}", at_least=False),
        Target(f"{error}, worst", max(errors), 0.15, "{:.1%}", at_least=False),
    ]


def submission_overhead(shape: Shape, count: int = 200) -> float:
    """All the cycles of a small product beyond its bound, when none waits for another."""
    a, b = random_operands(*shape)
    with tm.open("sim") as device:
        left, right = device.asarray(a), device.asarray(b)
        with device.profile() as profile, device.stream() as stream:
            products = [stream.matmul(left, right) for _ in range(count)]
        for product in products:
            check(device, a, b, np.asarray(product))
        return profile.cycles / count - shape.bound(device.config)


def streams() -> tuple[list[Target], list[list[str]]]:
    """The overhead of a product of one tile and of one of sixteen, and a table of it by size."""
    overheads = {side: submission_overhead(Shape(side, side, side)) for side in (1, 16, 32, 64)}
    rows = [[str(Shape(side, side, side)), f"{cycles:.0f}"] for side, cycles in overheads.items()]
    work = "Cycles beyond the bound for each submission in a stream of "
    return [
        Target(f"{work}{Shape(side, side, side)}", overheads[side], aim, "{:.0f}", at_least=False)
        for side, aim in ((16, 300), (64, 250))
    ], rows


def against_scalesim(python: Path) -> list[list[str]]:
    """A table of SCALE-Sim's utilisation and the RTL's, by shape."""
    script = Path(__file__).with_name("scalesim_peer.py")
    peer = []
    for shape in PEER_SHAPES:
        printed = process.run([python, "-I", script, *map(str, shape)], what="running SCALE-Sim")
        peer.append(json.loads(printed.splitlines()[-1]))

    def row(name: str, cycles: list[int]) -> list[str]:
        shares = (
            shape.macs / 256 / count for shape, count in zip(PEER_SHAPES, cycles, strict=True)
        )
        return [name, *(f"{share:.1%}" for share in shares)]

    ours = [it.cycles for it in run("sim", list(PEER_SHAPES))]
    return [row("SCALE-Sim 3.0.0", [it["cycles"] for it in peer]), row("`sim`", ours)]


def host() -> list[Target]:
    """The host's time and memory, each in a fresh process."""

    def figure(name: str) -> float:
        command = [sys.executable, "-m", "benchmarks.host", name, "sim"]
        return float(process.run(command, what=f"measuring host {name}").splitlines()[-1])

    time = "Wall time outside the simulator, first 512x512x512"
    memory = "Host memory at 2048x2048x2048, over that of the operands and result"
    return [
        Target(time, figure("time"), 0.1, "{:.1%}", at_least=False),
        Target(memory, figure("memory"), 3, "{:.2f}x", at_least=False),
    ]
