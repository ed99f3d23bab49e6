"""Running one product on the probing simulator, and keeping what it did."""

from dataclasses import dataclass

import numpy as np

from tilemac_hw.engine.matrix.array import tree_latency
from tilemac_sim.probe.events import Access, Burst, Fetch, Job, Span
from tilemac_sim.probe.taps import Samples
from tilemac_sim.probe.timeline import Timeline
from tilemac_sim.probe.transport import ProbeTransport
from tilemac_spec.config import Config

from ...compiler import MatmulProblem
from ...runtime.device import launcher_of
from ...runtime.dtypes import INT32_MAX, largest_term
from ...runtime.launch import Launcher
from ...runtime.matmul.jobs import problems
from ...runtime.matmul.product import Product
from ...runtime.opening import open_through
from ...runtime.operand import Operand
from ...transport import Transport

COLUMN = "engine.units.matrix.array.column_"
ACCUMULATORS = "engine.units.accumulators."
#: The registers of one multiplier.
CELL_REGISTERS = ("activation", "weight", "next_weight", "product")

#: The window's multipliers times its cycles. A page takes about 4 bytes for each.
_CELL_CYCLES = 1 << 19
_SHORTEST_WINDOW, _LONGEST_WINDOW = 512, 4096
#: Room for each kind of event: several windows' worth, and little enough to decode at once.
_EVENT_BYTES = 1 << 18


@dataclass(frozen=True, kw_only=True)
class Run:
    """One call of `matmul`. Its events count cycles from reset, and the call began in `start`."""

    config: Config
    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    problem: MatmulProblem
    start: int
    #: The cycles of the whole call, and how many of the first of them the page can show.
    length: int
    window: int
    #: From the hardware's counters.
    cycles: int
    utilization: float
    job: Job
    spans: list[Span]
    bursts: list[Burst]
    mmio: list[Access]
    fetches: list[Fetch]
    fence: Samples
    interrupt: Samples
    #: The array and the accumulators in each cycle from `start`, until the window's last sums land.
    datapath: Samples


def sum_delay(config: Config) -> int:
    """Cycles from operands in a column's registers to their sum: the product, and then the tree."""
    return 1 + tree_latency(config.rows)


def write_delay(config: Config) -> int:
    """Cycles from operands in the first column's registers to the accumulators' new totals."""
    return sum_delay(config) + config.cols


def record(a: np.ndarray, b: np.ndarray, config: Config) -> Run:
    """Multiply two 8-bit matrices just as `tilemac.matmul` does, and watch."""
    if a.shape[1] > (deepest := INT32_MAX // largest_term(a.dtype, b.dtype)):
        raise ValueError(
            f"a depth of {a.shape[1]:,} could overflow an accumulator, so it takes several "
            f"submissions; explain follows one, of a depth up to {deepest:,}"
        )
    window = _CELL_CYCLES // (config.rows * config.cols)
    window = min(max(window, _SHORTEST_WINDOW), _LONGEST_WINDOW)
    watched: list[tuple[ProbeTransport, Timeline]] = []

    def watch(probe: Transport) -> Transport:
        # From reset, since the instruction that waits for the doorbell is fetched before the call.
        assert isinstance(probe, ProbeTransport)
        watched.append((probe, Timeline(probe, most_bytes=_EVENT_BYTES)))
        return probe

    with open_through(watch, "sim:probe", config) as device:
        [(probe, timeline)] = watched
        with device.profile() as profile:
            start = probe.now()
            cycles = range(start, start + window + write_delay(config) + 1)
            datapath = probe.record(_datapath_signals(config), cycles=cycles)
            interrupt = probe.record(["irq"], changes=True)
            fence = probe.record(["control.dispatcher.ring_0.fence"], changes=True)
            c = device.matmul(a, b)
            end = probe.now()
        if profile.submissions != 1:
            raise ValueError(
                f"shapes {a.shape} and {b.shape} do not fit the device's memory at once, so they "
                "take several submissions; explain follows one"
            )
        assert profile.cycles is not None and profile.utilization is not None
        return Run(
            config=config,
            a=a,
            b=b,
            c=c,
            problem=_problem(launcher_of(device), a, b),
            start=start,
            length=end - start,
            window=min(window, end - start),
            cycles=profile.cycles,
            utilization=profile.utilization,
            job=timeline.jobs()[0],
            spans=timeline.commands(),
            bursts=timeline.bursts(),
            mmio=[access for access in timeline.mmio() if start <= access.cycle < end],
            fetches=timeline.fetches(),
            fence=fence.samples(),
            interrupt=interrupt.samples(),
            datapath=datapath.samples(),
        )


def _problem(launcher: Launcher, a: np.ndarray, b: np.ndarray) -> MatmulProblem:
    """What the runtime asked of the compiler for these operands."""
    job = Product(Operand.of(a, "a"), Operand.of(b, "b"), None, None).job(None)
    for matrix in job.operands:
        matrix.pitch = launcher.memory.pitch(matrix.columns)
    [problem] = problems(job, launcher.memory.pitch(4 * job.n), 0)
    return problem


def _datapath_signals(config: Config) -> list[str]:
    names = [f"{ACCUMULATORS}writing_1", f"{ACCUMULATORS}written_row_1"]
    for column in range(config.cols):
        names += [f"{COLUMN}{column}.sum", f"{ACCUMULATORS}total_{column}"]
        for row in range(config.rows):
            names += [f"{COLUMN}{column}.{register}_{row}" for register in CELL_REGISTERS]
    return names
