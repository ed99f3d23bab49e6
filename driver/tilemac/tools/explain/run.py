"""Running one product on the probing simulator, and keeping what it did."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tilemac_hw.engine.matrix.array import tree_latency
from tilemac_sim.probe.events import Access, Burst, Fetch, Job, Span
from tilemac_sim.probe.taps import Samples, Tap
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

#: The multipliers times the first cycles, whose registers are kept. Each takes about 4 bytes.
_CELL_CYCLES = 1 << 19
_SHORTEST_WINDOW, _LONGEST_WINDOW = 512, 4096
#: Room for each kind of event: more than a window's worth, and little enough to decode at once.
_EVENT_BYTES, _EVENT_BYTES_A_CYCLE = 1 << 18, 32
_WRITING, WRITTEN_ROW = f"{ACCUMULATORS}writing_1", f"{ACCUMULATORS}written_row_1"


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
    #: Those of the window, after the one that was under way as it began.
    fetches: list[Fetch]
    fence: Samples
    interrupt: Samples
    #: The array and the accumulators in the stretches of cycles that are `kept`, from `start`.
    datapath: Samples
    kept: list[range]
    #: Each write to the accumulators, until the window's last sums land.
    writes: Samples
    #: From `start`, and wherever they fall: the end of the first store, and the cycles in which
    #: c[0, 0]'s accumulator was written before that.
    first_stored: int
    first_sums: list[int]


def sum_delay(config: Config) -> int:
    """Cycles from operands in a column's registers to their sum: the product, and then the tree."""
    return 1 + tree_latency(config.rows)


def write_delay(config: Config) -> int:
    """Cycles from operands in the first column's registers to the accumulators' new totals."""
    return sum_delay(config) + config.cols


def record(a: np.ndarray, b: np.ndarray, config: Config) -> Run:
    """Multiply two 8-bit matrices just as `tilemac.matmul` does, and watch.

    If no result is stored in the first cycles, the same run is watched again, until one is.
    """
    if a.shape[1] > (deepest := INT32_MAX // largest_term(a.dtype, b.dtype)):
        raise ValueError(
            f"a depth of {a.shape[1]:,} could overflow an accumulator, so it takes several "
            f"submissions; explain follows one, of a depth up to {deepest:,}"
        )
    window = _CELL_CYCLES // (config.rows * config.cols)
    window = min(max(window, _SHORTEST_WINDOW), _LONGEST_WINDOW)
    run = _watch(a, b, config, window, [range(window + write_delay(config) + 1)])
    if run.first_stored <= window:
        return run
    longer = run.length if run.length - run.first_stored < window else run.first_stored
    return _watch(a, b, config, longer, _following_the_first_element(run))


def _following_the_first_element(run: Run) -> list[range]:
    """The first cycles, and at most as many more around the products of c[0, 0]."""
    [first], delay = run.kept, write_delay(run.config)
    entered = [cycle - delay for cycle in run.first_sums if cycle >= first.stop]
    steps: Iterable[int] = range(delay + 1)
    if len(entered) * (delay + 1) > len(first):
        steps = 0, 1, sum_delay(run.config), delay
    more = sorted({cycle + step for cycle in entered for step in steps})[: len(first)]
    stretches = [first]
    for cycle in more:
        if cycle == stretches[-1].stop:
            stretches[-1] = range(stretches[-1].start, cycle + 1)
        elif cycle > stretches[-1].stop:
            stretches.append(range(cycle, cycle + 1))
    return stretches


def _record_stretches(probe: ProbeTransport, signals: list[str], stretches: list[range]) -> Tap:
    """One tap, which is moved on to the next stretch of cycles as each ends."""
    upcoming = iter(stretches)
    tap = probe.record(signals, cycles=next(upcoming))

    def move_on() -> None:
        if stretch := next(upcoming, None):
            tap.first_cycle, tap.end_cycle = stretch.start, stretch.stop
            mover.first_cycle, mover.end_cycle = stretch.stop, stretch.stop + 1

    mover = probe.stop(move_on, cycles=range(tap.end_cycle, tap.end_cycle + 1))
    return tap


def _watch(a: np.ndarray, b: np.ndarray, config: Config, window: int, kept: list[range]) -> Run:
    most_bytes = max(_EVENT_BYTES, _EVENT_BYTES_A_CYCLE * window)
    watched: list[tuple[ProbeTransport, Timeline]] = []

    def watch(probe: Transport) -> Transport:
        # From reset, since the instruction that waits for the doorbell is fetched before the call.
        assert isinstance(probe, ProbeTransport)
        watched.append((probe, Timeline(probe, most_bytes=most_bytes)))
        return probe

    with open_through(watch, "sim:probe", config) as device:
        [(probe, timeline)] = watched
        with device.profile() as profile:
            start = probe.now()
            cycles = range(start, start + window + write_delay(config) + 1)
            stretches = [range(start + it.start, start + it.stop) for it in kept]
            datapath = _record_stretches(probe, _datapath_signals(config), stretches)
            writes = probe.record([WRITTEN_ROW], when={_WRITING: 1}, cycles=cycles)
            stores = probe.record([], when={"engine.units.store.finish.valid": 1})
            first_row = probe.record([], when={_WRITING: 1, WRITTEN_ROW: 0})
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
        stored, sums = int(stores.samples().cycles[0]) + 1, first_row.samples().cycles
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
            fetches=_fetches(timeline.fetches(), start, min(start + window, end)),
            fence=fence.samples(),
            interrupt=interrupt.samples(),
            datapath=datapath.samples(),
            kept=kept,
            writes=writes.samples(),
            first_stored=stored - start,
            first_sums=(sums[sums < stored] - start).tolist(),
        )


def _fetches(fetches: list[Fetch], start: int, end: int) -> list[Fetch]:
    waiting = [fetch for fetch in fetches if fetch.cycle < start][-1:]
    return waiting + [fetch for fetch in fetches if start <= fetch.cycle < end]


def _problem(launcher: Launcher, a: np.ndarray, b: np.ndarray) -> MatmulProblem:
    """What the runtime asked of the compiler for these operands."""
    job = Product(Operand.of(a, "a"), Operand.of(b, "b"), None, None).job(None)
    for matrix in job.operands:
        matrix.pitch = launcher.memory.pitch(matrix.columns)
    [problem] = problems(job, launcher.memory.pitch(4 * job.n), 0)
    return problem


def _datapath_signals(config: Config) -> list[str]:
    names = []
    for column in range(config.cols):
        names += [f"{COLUMN}{column}.sum", f"{ACCUMULATORS}total_{column}"]
        for row in range(config.rows):
            names += [f"{COLUMN}{column}.{register}_{row}" for register in CELL_REGISTERS]
    return names
