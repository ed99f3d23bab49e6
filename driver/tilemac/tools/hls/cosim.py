"""Co-simulation: the Verilog against the Python, at full rate and with stalls."""

import importlib.util
import itertools
import json
import random
import tempfile
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from amaranth import Module
from amaranth.lib import wiring

from tilemac.errors import TilemacError
from tilemac_build import BuildError, tools
from tilemac_hw.convert import to_verilog
from tilemac_hw.hls.design import Compiled
from tilemac_hw.hls.ir.graph import Port
from tilemac_hw.hls.region.netlist import STATUS
from tilemac_sim.cocotb.launch import run_bench

from .reference import Call, Reference
from .vectors import Vectors

#: Calls at full rate: enough to show the II three times.
_TIMED_CALLS = 4
_TIMEOUT_SECONDS = 3600
_LONGEST_QUOTE = 1000


class Mismatch(TilemacError):
    """The Verilog and the Python disagree, or the Verilog and the report."""


def cosimulate(
    design: Compiled,
    verilog: str,
    *,
    calls: int | None = None,
    seed: int = 0,
    vectors: Vectors | None = None,
    vcd: Path | None = None,
) -> Any:
    """Check a design's Verilog. Returns what was measured, or raises Mismatch."""
    trial = _Trial(design, calls or max(4, min(500, 2000 // design.ii)), seed, vectors)
    (found,) = _simulate(design.function.name, verilog, {"": trial}, vcd)
    if isinstance(found, Mismatch):
        raise found
    return found


def cosimulate_many(
    designs: Sequence[Compiled], *, calls: int = 2, cycles: int = 0, seed: int = 0
) -> list[Any]:
    """Check many designs in one run of the tools. Gives each one's measurements or Mismatch.

    With stalls, each gets `calls` calls, or as many as it could start in `cycles`.
    """
    named = {f"d{number}": design for number, design in enumerate(designs)}
    verilog = to_verilog(_SideBySide({name: d.component() for name, d in named.items()}), "designs")
    trials = {f"{n}_": _Trial(d, max(calls, cycles // d.ii), seed) for n, d in named.items()}
    return _simulate("designs", verilog, trials)


class _SideBySide(wiring.Component):
    def __init__(self, parts: Mapping[str, wiring.Component]) -> None:
        self._parts = parts
        super().__init__({name: wiring.Out(part.signature) for name, part in parts.items()})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        for name, part in self._parts.items():
            m.submodules[name] = part
            wiring.connect(m, wiring.flipped(getattr(self, name)), part)
        return m


def _simulator() -> str:
    if importlib.util.find_spec("cocotb") is None:
        raise BuildError("co-simulation needs cocotb; in tilemac's folder: pip install '.[cosim]'")
    try:
        tools.icarus()  # It starts at once, and shows a value that was never set.
    except BuildError:
        return "verilator"
    return "icarus"


def _simulate(
    name: str, verilog: str, trials: Mapping[str, "_Trial"], vcd: Path | None = None
) -> list[Any]:
    """Each trial is under the prefix of its design's ports."""
    simulator = _simulator()
    jobs = [trial.job(prefix) for prefix, trial in trials.items()]
    with tempfile.TemporaryDirectory() as folder:
        source, exchange = Path(folder, f"{name}.v"), Path(folder, "jobs.json")
        source.write_text(verilog, encoding="utf-8")
        exchange.write_text(json.dumps(jobs))
        env = {"TILEMAC_COSIM": str(exchange)}
        bench = f"{__package__}.bench"
        run_bench(bench, source, simulator=simulator, env=env, timeout=_TIMEOUT_SECONDS, vcd=vcd)
        jobs = json.loads(exchange.read_text())
    found: list[Any] = []
    for trial, job in zip(trials.values(), jobs, strict=True):
        try:
            found.append({"simulator": simulator, "seed": job["seed"]} | trial.judge(job))
        except Mismatch as mismatch:
            found.append(mismatch)
    return found


class _Trial:
    """One design's calls, in the bench's two rounds, and what Python makes of them."""

    def __init__(self, design: Compiled, calls: int, seed: int, vectors: Vectors | None = None):
        self._design, self._seed, reference = design, seed, Reference(design)
        self._fifos = design.report()["fifos"] if design.function.is_region else []
        if vectors:
            self._rounds = [reference.on_vectors(vectors, expecting=it) for it in (True, False)]
            self._check_expected(vectors)
        else:
            # A FIFO shows its depth only once calls have filled the whole region.
            timed = _TIMED_CALLS + 2 * bool(self._fifos) * design.latency // design.ii
            rng = random.Random(seed)
            self._rounds = [reference.on_random(count, rng) for count in (timed, calls)]

    def _check_expected(self, vectors: Vectors) -> None:
        for port in (port for port in self._design.outputs if port.name in vectors.values):
            found = [call.values[port.name] for call in self._rounds[0]]
            found = list(itertools.chain(*found)) if port.is_stream else found
            pairs = itertools.zip_longest(found, vectors.values[port.name], fillvalue="nothing")
            for number, (ours, theirs) in enumerate(pairs):
                if repr(ours) != repr(theirs):
                    raise self._mismatch(
                        f"as {'item' if port.is_stream else 'call'} {number} of {port.name}, "
                        f"{vectors.source} expects {_brief(theirs)}, "
                        f"and Python gives {_brief(ours)}"
                    )

    def job(self, prefix: str) -> dict[str, Any]:
        design, rounds = self._design, self._rounds
        inputs = {
            port.name: [
                [f"{beat:0{port.bits}b}" for call in calls for beat in call.beats[port.name]]
                for calls in rounds
            ]
            for port in design.inputs
        }
        outputs = {
            port.name: list(itertools.accumulate(_counts(calls, port)[-1] for calls in rounds))
            for port in design.outputs
        }
        timeout = max(design.latency, design.ii) + 4
        if design.function.is_region:
            timeout *= 2  # Behind shallow FIFOs, stages take turns.
        # Calls that move no beat for a while are no reason to give up.
        moving = "".join(
            " x"[any(call.beats[p.name] for p in design.outputs)] for r in rounds for call in r
        )
        timeout += design.ii * max(map(len, moving.split("x")))
        return {
            "prefix": prefix,
            "seed": self._seed,
            "timeout": timeout,
            "runs_free": design.runs_free,
            "most_cycles": 20 * timeout * (1 + max(map(len, rounds))),
            "status": STATUS if self._fifos else None,
            "inputs": inputs,
            "outputs": outputs,
        }

    def judge(self, job: dict[str, Any]) -> dict[str, Any]:
        if "problem" in job:
            raise self._mismatch(job["problem"])
        calls = [*self._rounds[0], *self._rounds[1]]
        for port in self._design.outputs:
            self._compare(port, calls, job["seen"][port.name])
        for port in self._design.outputs:
            given, due = len(job["seen"][port.name]), _counts(calls, port)[-1]
            if given < due or (given > due and not self._design.runs_free):
                problem = f"{port.name} gave {given} beats, not {due}"
                raise self._mismatch(problem + self._deadlock(job["stuck"]) * (given < due))
        silent = [port.name for port in self._design.outputs if not _counts(calls, port)[-1]]
        return {"calls": len(calls), "silent_outputs": silent} | self._timing(job)

    def _compare(self, port: Port, calls: list[Call], seen: list[tuple[int, str]]) -> None:
        due = ((call, *beat) for call in calls for beat in enumerate(call.beats[port.name]))
        for (call, index, beat), (_, found) in zip(due, seen, strict=False):
            if found != f"{beat:0{port.bits}b}":
                arguments = [call.values[source.name] for source in self._design.inputs]
                raise self._mismatch(
                    f"for the arguments {_brief(arguments)}, Python gives "
                    f"{_brief(call.values[port.name])}, so beat {index} of {port.name} should be "
                    f"{beat:0{port.bits}b}, and it is {found}"
                )

    def _timing(self, job: dict[str, Any]) -> dict[str, Any]:
        """What the round at full rate shows. It is the report's, unless the data decide."""
        design, ends = self._design, dict[int, int]()
        for port in design.outputs:
            counts = [0, *_counts(self._rounds[0], port)]
            for number, (before, after) in enumerate(itertools.pairwise(counts)):
                if after > before:
                    ends[number] = max(ends.get(number, 0), job["seen"][port.name][after - 1][0])
        latency = max((end - number * design.ii for number, end in ends.items()), default=0)
        if not design.is_exact and not design.function.is_region:
            if latency > design.latency:
                raise self._mismatch(f"it has a latency of {latency}, not {design.latency} at most")
            return {"ii": None, "latency": latency if ends else None}
        numbers = sorted(ends)
        if design.function.is_region:
            late = numbers[(len(numbers) - 1) // 2 :]
            ii = (ends[late[-1]] - ends[late[0]]) / (late[-1] - late[0]) if late[1:] else None
            slow = ii and ii > design.ii
            filled = [fifo["name"] for fifo in self._full(job["filled"])] if slow else []
            return {"ii": ii and round(ii, 2), "latency": ends.get(0), "shallow_fifos": filled}
        intervals = sorted(
            {ends[late] - ends[early] for early, late in itertools.pairwise(numbers)}
        )
        if ends[0] != design.latency or intervals not in ([], [design.ii]):
            raise self._mismatch(
                f"it has a latency of {ends[0]} and intervals of {intervals}, and the report says "
                f"{design.latency} and {design.ii}"
            )
        return {"ii": next(iter(intervals), None), "latency": ends[0]}

    def _full(self, bits: int) -> list[dict[str, Any]]:
        """The full FIFOs, but for those that are so only because one after them is."""
        full = [fifo for number, fifo in enumerate(self._fifos) if bits >> number & 1]
        return [it for it in full if not it["to"] or all(it["to"] != o["from"] for o in full)]

    def _deadlock(self, bits: int) -> str:
        causes = [
            f"the FIFO {fifo['name']!r} is too shallow: it is full at a depth of "
            f"{fifo['depth']:,}, while {fifo['to'] or 'the result'} waits for something else"
            for fifo in self._full(bits)
        ]
        advice = "Give it more, with hls.Stream(type, depth=n) or hls.dataflow(depth={name: n})"
        return f". That is a deadlock: {'; '.join(causes)}. {advice}" if causes else ""

    def _mismatch(self, problem: str) -> Mismatch:
        name = self._design.function.name
        return Mismatch(f"co-simulation of {name} failed with seed {self._seed}: {problem}")


def _counts(calls: list[Call], port: Port) -> list[int]:
    """The beats that have crossed a port by the end of each call."""
    return list(itertools.accumulate(len(call.beats[port.name]) for call in calls))


def _brief(value: Any) -> str:
    return textwrap.shorten(str(value), _LONGEST_QUOTE, placeholder=" ...")
