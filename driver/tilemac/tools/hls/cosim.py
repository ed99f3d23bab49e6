"""Co-simulation: the Verilog against the Python, on random data, at full rate and with stalls."""

import importlib.util
import itertools
import json
import random
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from amaranth import Module
from amaranth.lib import wiring

from tilemac.errors import TilemacError
from tilemac_build import BuildError, tools
from tilemac_hw.convert import to_verilog
from tilemac_hw.hls import Array
from tilemac_hw.hls.design import Design
from tilemac_hw.hls.language.function import Type
from tilemac_sim.cocotb.launch import run_bench

#: Calls at full rate: enough to show the II three times.
_TIMED_CALLS = 4
_TIMEOUT_SECONDS = 3600


class Mismatch(TilemacError):
    """The Verilog and the Python disagree, or the Verilog and the report."""


def cosimulate(design: Design, verilog: str, *, calls: int | None = None, seed: int = 0) -> Any:
    """Check a design's Verilog. Returns what was measured, or raises Mismatch."""
    trial = _Trial(design, calls or max(4, min(500, 2000 // design.ii)), seed)
    (found,) = _simulate(design.function.name, verilog, {"": trial})
    if isinstance(found, Mismatch):
        raise found
    return found


def cosimulate_many(
    designs: Sequence[Design], *, calls: int = 2, cycles: int = 0, seed: int = 0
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


def random_value(type: Type, rng: random.Random) -> Any:
    """A value from the whole range, a small one, or one of the range's ends."""
    element = type.element if isinstance(type, Array) else type
    low, high = element.limits

    def raw(style: int) -> int:
        if style == 0:
            return max(low, min(high, rng.choice((low, low + 1, -1, 0, 1, high - 1, high))))
        return rng.randint(low, high) >> (rng.randrange(element.bits) if style == 1 else 0)

    if not isinstance(type, Array):
        return type.from_raw(raw(rng.randrange(4)))
    if (style := rng.randrange(6)) == 5:
        return type.from_raws([raw(0)] * type.size)
    return type.from_raws(raw(rng.randrange(4) if style == 4 else style) for _ in range(type.size))


def _simulator() -> str:
    if importlib.util.find_spec("cocotb") is None:
        raise BuildError("co-simulation needs cocotb; in tilemac's folder: pip install '.[cosim]'")
    try:
        tools.icarus()  # It starts at once, and shows a value that was never set.
    except BuildError:
        return "verilator"
    return "icarus"


def _simulate(name: str, verilog: str, trials: Mapping[str, "_Trial"]) -> list[Any]:
    """Each trial is under the prefix of its design's ports."""
    simulator = _simulator()
    jobs = [trial.job(prefix) for prefix, trial in trials.items()]
    with tempfile.TemporaryDirectory() as folder:
        source, exchange = Path(folder, f"{name}.v"), Path(folder, "jobs.json")
        source.write_text(verilog, encoding="utf-8")
        exchange.write_text(json.dumps(jobs))
        env = {"TILEMAC_COSIM": str(exchange)}
        bench = f"{__package__}.bench"
        run_bench(bench, source, simulator=simulator, env=env, timeout=_TIMEOUT_SECONDS)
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

    def __init__(self, design: Design, calls: int, seed: int) -> None:
        self._design, self._seed, rng = design, seed, random.Random(seed)
        self._inputs, self._outputs = design.program.inputs, design.program.outputs
        self._rounds = [
            [[random_value(port.type, rng) for port in self._inputs] for _ in range(count)]
            for count in (_TIMED_CALLS, calls)
        ]

    def job(self, prefix: str) -> dict[str, Any]:
        inputs = {
            port.name: [
                [f"{beat:0{port.bits}b}" for call in calls for beat in port.beats(call[index])]
                for calls in self._rounds
            ]
            for index, port in enumerate(self._inputs)
        }
        outputs = {
            port.name: [len(calls) * port.layout.depth for calls in self._rounds]
            for port in self._outputs
        }
        patience = max(self._design.latency, self._design.ii) + 4
        job = {"prefix": prefix, "seed": self._seed, "patience": patience}
        return job | {"inputs": inputs, "outputs": outputs}

    def judge(self, job: dict[str, Any]) -> dict[str, Any]:
        design = self._design
        if "problem" in job:
            raise self._mismatch(job["problem"])
        for calls, seen in zip(self._rounds, job["seen"], strict=True):
            self._compare(calls, seen)
        ends = [
            max(job["seen"][0][p.name][(n + 1) * p.layout.depth - 1][0] for p in self._outputs)
            for n in range(_TIMED_CALLS)
        ]
        intervals = sorted({late - early for early, late in itertools.pairwise(ends)})
        if (ends[0], intervals) != (design.latency, [design.ii]):
            raise self._mismatch(
                f"it has a latency of {ends[0]} and intervals of {intervals}, and the report says "
                f"{design.latency} and {design.ii}"
            )
        return {"calls": sum(map(len, self._rounds)), "ii": intervals[0], "latency": ends[0]}

    def _compare(self, calls: list[list[Any]], seen: dict[str, list[tuple[int, str]]]) -> None:
        function = self._design.function
        for port in self._outputs:
            if len(seen[port.name]) != (count := len(calls) * port.layout.depth):
                raise self._mismatch(f"{port.name} gave {len(seen[port.name])} beats, not {count}")
        for number, arguments in enumerate(calls):
            result = function.call_in_order(arguments)
            results = result if isinstance(function.result, tuple) else [result]
            for port, value in zip(self._outputs, results, strict=True):
                for index, beat in enumerate(port.beats(value)):
                    found = seen[port.name][number * port.layout.depth + index][1]
                    if found != f"{beat:0{port.bits}b}":
                        raise self._mismatch(
                            f"for the arguments {arguments}, Python gives {value}, so beat {index} "
                            f"of {port.name} should be {beat:0{port.bits}b}, and it is {found}"
                        )

    def _mismatch(self, problem: str) -> Mismatch:
        name = self._design.function.name
        return Mismatch(f"co-simulation of {name} failed with seed {self._seed}: {problem}")
