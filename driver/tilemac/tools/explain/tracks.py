"""The one record of what is happening in each cycle, from which every view takes its "now".

A track is one part of the machine. Its events are in order and never overlap, so a part does one
thing in a cycle, or nothing. An event has a `start`, an `end` one past its last cycle, a `kind`,
and in `of` the place of its access, instruction, burst, command or vectors in their own list.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping

from tilemac_spec.commands import Unit

from .program import Data
from .run import Run

#: A load instruction that takes longer than this is waiting for an event.
_LONGEST_READ = 16
_RISC_V_OPCODE, _RISC_V_LOAD = 0x7F, 0x03


def tracks(
    run: Run, moments: Mapping[str, int], accesses: list[Data], vectors: list[Data]
) -> dict[str, list[Data]]:
    """Each track's events in the window. `moments` are the cycles of the job's milestones."""
    found = {
        "phase": _phases(run, moments, vectors),
        "host": _host(accesses, moments),
        "firmware": _firmware(run),
        "read": _bus(run, write=False),
        "load": _transfers(run, Unit.LOAD),
        "array": _array(run, vectors),
        "store": _transfers(run, Unit.STORE),
        "write": _bus(run, write=True),
    }
    return {name: list(_within(events, run.window)) for name, events in found.items()}


def _event(start: int, end: int, kind: str, of: int | None = None) -> Data:
    return {"start": start, "end": end, "kind": kind, "of": of}


def _within(events: Iterator[Data], window: int) -> Iterator[Data]:
    for event in events:
        start, end = max(event["start"], 0), min(event["end"], window)
        if start < end:
            yield event | {"start": start, "end": end}


def _phases(run: Run, moments: Mapping[str, int], vectors: list[Data]) -> Iterator[Data]:
    """The step of the story, which every cycle has."""
    terms = sum(it["count"] * _size(it["j"]) * _size(it["k"]) for it in vectors)
    last = vectors[-1]["cycle"] + vectors[-1]["count"] + run.config.cols - 1
    whole = terms == run.a.size * run.b.shape[1]
    sent = max(it.beats[-1] + 1 - run.start for it in run.bursts if it.write and it.beats)
    starts = {
        "submit": 0,
        "take": moments["doorbell"],
        "fetch": moments["taken"],
        "load": run.spans[0].start - run.start,
        "multiply": vectors[0]["cycle"],
        "store": last if whole else run.window,
        "answer": sent if whole else run.window,
        "signal": moments["done"],
        "check": moments["fence"],
    }
    spans = itertools.pairwise([*starts.values(), run.length])
    for kind, (start, end) in zip(starts, spans, strict=True):
        yield _event(start, end, kind)


def _size(span: list[int]) -> int:
    return span[1] - span[0]


def _host(accesses: list[Data], moments: Mapping[str, int]) -> Iterator[Data]:
    free = moments["doorbell"]
    for place, access in enumerate(accesses):
        if (cycle := access["cycle"]) >= free:
            yield _event(free, min(cycle, moments["irq"]), "wait")
            free = cycle + 1
        yield _event(cycle, cycle + 1, "access", place)


def _firmware(run: Run) -> Iterator[Data]:
    starts = [fetch.cycle - run.start for fetch in run.fetches]
    for place, (start, end) in enumerate(itertools.pairwise([*starts, run.window])):
        reads = run.fetches[place].word & _RISC_V_OPCODE == _RISC_V_LOAD
        asleep = min(start + _LONGEST_READ, end) if reads else end
        yield _event(start, asleep, "run", place)
        yield _event(asleep, end, "sleep", place)


def _bus(run: Run, *, write: bool) -> Iterator[Data]:
    """Beats that follow on are one event, whose first is number `beat` of its burst."""
    for place, burst in enumerate(run.bursts):
        if burst.start >= run.start + run.window:
            return
        beats = enumerate(burst.beats if burst.write == write else ())
        for _, together in itertools.groupby(beats, lambda beat: beat[1] - beat[0]):
            (number, cycle), *rest = together
            start = cycle - run.start
            yield _event(start, start + 1 + len(rest), "beats", place) | {"beat": number}


def _transfers(run: Run, unit: Unit) -> Iterator[Data]:
    """A unit has several commands under way. Its event is of the one whose data comes next."""
    beats = defaultdict[int, list[int]](list)
    for burst in run.bursts:
        if not burst.fetch:
            beats[burst.place] += (cycle - run.start for cycle in burst.beats)
    free = 0
    for span in run.spans:
        if span.unit is unit:
            own = beats[span.place] or [run.window]
            yield _event(max(span.start - run.start, free), own[0], "prepare", span.place)
            yield _event(own[0], free := own[-1] + 1, "move", span.place)


def _array(run: Run, vectors: list[Data]) -> Iterator[Data]:
    following = [*(it["cycle"] for it in vectors[1:]), run.window]
    for place, (rows, limit) in enumerate(zip(vectors, following, strict=True)):
        end = rows["cycle"] + rows["count"]
        yield _event(rows["cycle"], end, "enter", place)
        yield _event(end, min(end + run.config.cols - 1, limit), "drain")
