"""Recording a probing simulator's signals, and decoding them into events."""

import bisect
import contextlib
import itertools
import struct
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from tilemac.transport import Transport
from tilemac_spec import encoding
from tilemac_spec.commands import COMMAND_BYTES, SLOTS, Command, Unit
from tilemac_spec.counters import ENGINE_COUNTERS

from .events import Access, Burst, Fetch, Job, Span, Stretch
from .taps import MOST_BYTES, Samples

if TYPE_CHECKING:
    from .transport import ProbeTransport

JOB_TAKEN = {"engine.control__job__valid": 1, "engine.control__job__ready": 1}
_CORE, _CONTEXT = "control.guard.core__", "control.dispatcher.staged_context"
_AHEAD = "engine.sequencer.lookahead__ahead"
#: The signal that each counter of cycles adds up.
STATES = {"cycles": "control.counters.busy"} | {
    name: f"engine.control__events.{name}" for name in ENGINE_COUNTERS if "bytes" not in name
}


def unit_signal(unit: Unit, name: str) -> str:
    """The full name of one of a unit's signals, given as ".finish.valid" or "_queue.starting"."""
    return f"engine.units.{str(unit.name).lower()}{name}"


def read_job(probe: "ProbeTransport") -> Job:
    """The job that the engine is taking in this cycle."""
    fields = ("commands", "count", "bindings")
    job = job_in_memory(probe, *(probe.peek(f"engine.control__job__payload.{n}") for n in fields))
    # With one context its number has no bits, so the simulator has no such signal.
    job.context = probe.peek(_CONTEXT) if probe.keeps(_CONTEXT) else 0
    return job


def job_in_memory(device: Transport, commands: int, count: int, bindings: int) -> Job:
    """The job at these addresses, as of now. Memory that is not there reads as zeros."""

    def read(address: int, nbytes: int) -> bytes:
        data = bytearray(len(range(address, min(address + nbytes, device.memory.stop))))
        if data:
            device.read_memory(address, memoryview(data))
        return bytes(data).ljust(nbytes, b"\0")

    bases = struct.unpack(f"<{SLOTS}I", read(bindings, COMMAND_BYTES))
    return Job(int(device.now()), 0, commands, read(commands, count * COMMAND_BYTES), bases)


def command_of(job: Job, place: int) -> Command | None:
    """One of a job's commands, or None if it is illegal."""
    with contextlib.suppress(encoding.IllegalCommand):
        return encoding.decode(job.records[place * COMMAND_BYTES :][:COMMAND_BYTES])
    return None


class Timeline:
    """Records from now on. Start it while the engine is idle, and read it before closing.

    Each kind of event has `most_bytes` of its own, and `full_at` says when one first ran out.
    Without `ports` there are no `bursts` and no `mmio`.
    """

    def __init__(
        self, probe: "ProbeTransport", *, ports: bool = True, most_bytes: int = MOST_BYTES
    ) -> None:
        self._probe, self._most_bytes = probe, most_bytes
        self.start = probe.now()
        self._jobs: list[Job] = []
        self._taps = {
            "jobs": probe.stop(lambda: self._jobs.append(read_job(probe)), when=JOB_TAKEN)
        }
        engine = ("engine.control__running", "engine.control__fault.cause")
        self._taps["engine"] = probe.record(engine, changes=True, most_bytes=most_bytes)
        self._taps["ahead"] = probe.record([_AHEAD], changes=True, most_bytes=most_bytes)
        self._taps["states"] = probe.record(STATES.values(), changes=True, most_bytes=most_bytes)
        for unit in Unit:
            starting, finishing = (
                unit_signal(unit, n) for n in ("_queue.starting", ".finish.valid")
            )
            self._tap(f"{unit.name} starts", [unit_signal(unit, ".order__payload.index")], starting)
            self._tap(f"{unit.name} finishes", [], finishing)
        if ports:
            self._tap_ports()
        signals = [_CORE + name for name in ("fetch", "we", "adr", "dat_r", "dat_w")]
        self._tap("core", signals, f"{_CORE}ack")

    @property
    def full_at(self) -> int | None:
        """The cycle from which some events are missing, if any are."""
        return min((tap.full_at for tap in self._taps.values() if tap.full_at), default=None)

    def close(self) -> None:
        """Stop recording, and free the events."""
        for tap in self._taps.values():
            self._probe.remove(tap)

    def jobs(self) -> list[Job]:
        """Every submission that the engine took."""
        stopped = [row for row in self._rows("engine") if not row[1]]
        for job in self._jobs:
            for cycle, _, cause in stopped[bisect.bisect(stopped, (job.start + 1,)) :][:1]:
                job.end, job.cause = cycle, cause
        return self._jobs

    def commands(self) -> list[Span]:
        """Every command that started, in the order of starting. Loads may precede their job."""
        spans = []
        for unit in Unit:
            ahead = self._reading_ahead() if unit is Unit.LOAD else []
            starts = self._by_job(self._rows(f"{unit.name} starts"), ahead)
            finishes = self._by_job(self._rows(f"{unit.name} finishes"), ahead)
            for number, job in enumerate(self._jobs):
                # A unit finishes its commands in the order that it starts them.
                ends = itertools.chain((row[0] for row in finishes[number]), itertools.repeat(None))
                for (start, place), end in zip(starts[number], ends, strict=False):
                    spans.append(Span(number, place, unit, command_of(job, place), start, end))
        return sorted(spans, key=lambda span: span.start)

    def states(self) -> list[Stretch]:
        """The stretches in which each counter of cycles counted, by counter and then by time."""
        samples = self._taps["states"].samples()
        return [
            Stretch(counter, high.start, high.stop)
            for counter, signal in STATES.items()
            for high in self._while_high(samples, signal)
        ]

    def bursts(self) -> list[Burst]:
        """Every burst on the memory port, in the order of starting."""
        bursts, ahead = [], self._reading_ahead()
        for write, port, channel in ((False, "reader", "m_axi_r"), (True, "writer", "m_axi_w")):
            beats = (row[0] for row in self._rows(channel))
            answers = (row[0] for row in self._rows("m_axi_b"))
            addresses = self._rows("m_axi_aw" if write else "m_axi_ar")
            requests = self._taps[port].samples()
            block = 1 << list(requests.bits.values())[-1]
            for request, (start, further) in zip(requests.rows(), addresses, strict=False):
                granted, fetch, place, address, last_byte = request
                own = tuple(itertools.islice(beats, further + 1))
                finish = next(answers, None) if write else (own[further:] or (None,))[0]
                nbytes, job = last_byte - address % block + 1, self._job_at(granted)
                job += not write and _stretch_at(ahead, granted) is not None
                bursts.append(
                    Burst(write, bool(fetch), job, place, address, nbytes, start, own, finish)
                )
        return sorted(bursts, key=lambda burst: burst.start)

    def mmio(self) -> list[Access]:
        """The host's accesses to the register port."""
        accesses = []
        for write, letter in ((False, "r"), (True, "w")):
            pairs = zip(self._rows(f"s_axi_a{letter}"), self._rows(f"s_axi_{letter}"), strict=False)
            accesses += [Access(at, write, address, value) for (_, address), (at, value) in pairs]
        return sorted(accesses)

    def fetches(self) -> list[Fetch]:
        """The instructions that the control core ran."""
        rows = self._rows("core")
        return [Fetch(at, 4 * word, read) for at, fetch, _, word, read, _ in rows if fetch]

    def core_accesses(self) -> list[Access]:
        """The control core's loads and stores."""
        return [
            Access(at, bool(write), 4 * word, written if write else read)
            for at, fetch, write, word, read, written in self._rows("core")
            if not fetch
        ]

    def _tap_ports(self) -> None:
        for port in ("reader", "writer"):
            granted = f"engine.{port}.guard.granted__"
            fields = ("fetch", "burst.index", "burst.address", "burst.last_byte")
            signals = [f"{granted}payload.{field}" for field in fields]
            self._tap(port, signals, f"{granted}valid", f"{granted}ready")
        channels = {"m_axi_ar": ["len"], "m_axi_r": [], "m_axi_aw": ["len"], "m_axi_w": []}
        channels |= {"m_axi_b": [], "s_axi_aw": ["addr"], "s_axi_w": ["data"]}
        for channel, fields_ in (channels | {"s_axi_ar": ["addr"], "s_axi_r": ["data"]}).items():
            signals = [channel + field for field in fields_]
            self._tap(channel, signals, f"{channel}valid", f"{channel}ready")

    def _tap(self, key: str, signals: Iterable[str], *high: str) -> None:
        when = dict.fromkeys(high, 1)
        self._taps[key] = self._probe.record(signals, when=when, most_bytes=self._most_bytes)

    def _rows(self, key: str) -> list[tuple[int, ...]]:
        return self._taps[key].samples().rows()

    def _job_at(self, cycle: int) -> int:
        return bisect.bisect_left(self._jobs, cycle, key=lambda job: job.start) - 1

    def _reading_ahead(self) -> list[range]:
        """The stretches of cycles in which the engine read for the job after the running one."""
        return self._while_high(self._taps["ahead"].samples(), _AHEAD)

    def _while_high(self, samples: Samples, signal: str) -> list[range]:
        edges = np.append(samples.cycles, samples.full_at or self._probe.now())
        turns = edges[np.flatnonzero(np.diff(samples[signal], prepend=0, append=0))]
        return [range(*pair) for pair in turns.reshape(-1, 2).tolist()]

    def _by_job(
        self, rows: list[tuple[int, ...]], ahead: list[range]
    ) -> list[list[tuple[int, ...]]]:
        groups: list[list[tuple[int, ...]]] = [[] for _ in self._jobs]
        for row in rows:
            number = self._job_at(row[0])
            if stretch := _stretch_at(ahead, row[0]):
                number += 1
                # Unless the next job was taken as the stretch ended, that work was dropped.
                if number == len(self._jobs) or self._jobs[number].start != stretch[-1]:
                    continue
            if number >= 0:
                groups[number].append(row)
        return groups


def _stretch_at(stretches: list[range], cycle: int) -> range | None:
    place = bisect.bisect(stretches, cycle, key=lambda stretch: stretch.start)
    return stretches[place - 1] if place and cycle in stretches[place - 1] else None
