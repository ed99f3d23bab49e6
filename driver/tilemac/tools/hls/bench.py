"""The cocotb bench of co-simulation. It plays beats into streams, and records what comes out.

The file that $TILEMAC_COSIM names has, for each design, the beats of its inputs and how many each
output should have given by then. They come in two rounds: at full rate, and with gaps and stalls.
"""

import json
import os
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cocotb
from cocotb.triggers import Timer

#: The chances that a stream is willing in a cycle. Each stream changes its own now and then.
_MOODS = (0.15, 0.5, 0.9, 1.0)


class _Stream:
    def __init__(self, dut: Any, name: str, rng: random.Random) -> None:
        self.name, self._rng, self._mood = name, rng, 0.5
        self.payload, self.valid, self.ready = (
            getattr(dut, f"{name}_{part}") for part in ("payload", "valid", "ready")
        )

    def willing(self, stalls: bool) -> bool:
        if self._rng.random() < 0.05:
            self._mood = self._rng.choice(_MOODS)
        return not stalls or self._rng.random() < self._mood


class _Source(_Stream):
    def __init__(self, dut: Any, name: str, rng: random.Random) -> None:
        super().__init__(dut, name, rng)
        self.waiting: list[str] = []
        self._offering = self.valid.value = False
        self.payload.value = 0

    def drive(self, stalls: bool) -> None:
        if not self._offering:
            self._offering = self.valid.value = bool(self.waiting) and self.willing(stalls)
            noise = self._rng.getrandbits(len(self.payload))
            self.payload.value = self.waiting.pop() if self._offering else noise

    def sample(self) -> bool:
        moved = self._offering and bool(self.ready.value)
        self._offering &= not moved
        return moved


class _Sink(_Stream):
    def __init__(self, dut: Any, name: str, rng: random.Random) -> None:
        super().__init__(dut, name, rng)
        self.taken: list[tuple[int, str]] = []
        self._held: str | None = None
        self._taking = self.ready.value = False

    def drive(self, stalls: bool) -> None:
        self._taking = self.ready.value = self.willing(stalls)

    def sample(self, cycle: int) -> bool:
        offered = str(self.payload.value) if self.valid.value else None
        if self._held not in (None, offered):
            raise ValueError(f"{self.name} changed a beat that had not been taken")
        self._held = None if self._taking else offered
        if offered is not None and self._taking:
            self.taken.append((cycle, offered))
        return offered is not None and self._taking


def _exercise(dut: Any, job: dict[str, Any], rng: random.Random) -> Iterator[None]:
    """Yields twice a cycle: after driving the inputs, and after sampling. Fills job["seen"]."""
    sources = {name: _Source(dut, job["prefix"] + name, rng) for name in job["inputs"]}
    sinks = {name: _Sink(dut, job["prefix"] + name, rng) for name in job["outputs"]}
    job["seen"] = {name: sink.taken for name, sink in sinks.items()}
    status = job["status"] and getattr(dut, job["prefix"] + job["status"])
    job["filled"] = job["stuck"] = 0
    yield
    for stalls in (False, True):
        for name, source in sources.items():
            source.waiting = job["inputs"][name][stalls][::-1] + source.waiting
        due = {sink: job["outputs"][name][stalls] for name, sink in sinks.items()}
        cycle = idle = 0
        # It ends when nothing has moved for longer than a call takes: so a beat too many shows.
        while idle <= job["timeout"] + 100 * stalls * _lacking(due):
            for source in sources.values():
                source.drive(stalls)
            for sink in sinks.values():
                sink.drive(stalls)
            yield
            moved = [s.sample() for s in sources.values()] + [
                s.sample(cycle) for s in sinks.values()
            ]
            cycle, idle = cycle + 1, 0 if any(moved) else idle + 1
            if job["status"]:
                job["stuck"] = int(status.value)
                job["filled"] |= 0 if stalls else job["stuck"]
            yield
            # A design that starts calls unasked may never stop giving.
            if job["runs_free"]:
                if not _lacking(due) or cycle > job["most_cycles"]:
                    break
            elif any(len(sink.taken) > count for sink, count in due.items()):
                break
        if _lacking(due):
            return


def _lacking(due: dict[_Sink, int]) -> bool:
    return any(len(sink.taken) < count for sink, count in due.items())


@cocotb.test()
async def streams(dut: Any) -> None:
    path = Path(os.environ["TILEMAC_COSIM"])
    jobs = json.loads(path.read_text())
    running = [(job, _exercise(dut, job, random.Random(job["seed"]))) for job in jobs]

    def step() -> None:
        for item in list(running):
            try:
                next(item[1])
            except StopIteration:
                running.remove(item)
            except ValueError as error:  # An X where a handshake should be raises this too.
                item[0]["problem"] = str(error)
                running.remove(item)

    step()
    dut.rst.value = 1
    for level in (0, 1, 0, 1):
        dut.clk.value = level
        await Timer(5, "ns")
    dut.rst.value = 0
    while running:
        for level in (0, 1):
            step()
            dut.clk.value = level
            await Timer(5, "ns")
    path.write_text(json.dumps(jobs))
