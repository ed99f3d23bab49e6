"""Traces in the JSON Trace Event Format, which Perfetto and Chrome open."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...transport.tracing import Trace

VERSION = 1
#: Tracks from the top down, by their first word. Any others come last.
_ORDER = ("host", "doorbell", "firmware", "submissions", "engine", "load", "matrix", "store")


class Traced(NamedTuple):
    """One device's part of a file."""

    uri: str
    trace: Trace
    counters: Mapping[str, int]


def encode(devices: Sequence[Traced]) -> bytes:
    """The file. The format counts microseconds, and each stands for a cycle."""
    events = [
        json.dumps(event, separators=(",", ":"))
        for process, device in enumerate(devices, 1)
        for event in _events(process, device)
    ]
    about = {
        "tilemac_trace_version": VERSION,
        "unit": "1 us is 1 cycle",
        "devices": [
            {"uri": uri, "counters": dict(counters), "full_at": trace.full_at}
            for uri, trace, counters in devices
        ],
    }
    lines = ",\n".join(events)
    return f'{{"traceEvents":[\n{lines}\n],\n"otherData":{json.dumps(about)}}}\n'.encode()


def _events(process: int, device: Traced) -> Iterator[dict[str, Any]]:
    trace = device.trace
    tracks = sorted(
        {piece.track for piece in trace.slices}, key=lambda track: (_rank(track), track)
    )
    # Viewers sort threads by number, and expect no two processes to share one.
    places = {
        track: {"pid": process, "tid": 1000 * process + number}
        for number, track in enumerate(tracks, 1)
    }
    title = f"{device.uri} (1 us is 1 cycle)"
    yield {"ph": "M", "name": "process_name", "pid": process, "args": {"name": title}}
    for track, place in places.items():
        yield {"ph": "M", "name": "thread_name", **place, "args": {"name": track}}
    for track, name, start, end, details in trace.slices:
        event = {"ph": "X", "name": name, "ts": start, "dur": end - start, **places[track]}
        yield event | {"args": details} if details else event
    for number, (giver, taker) in enumerate(trace.arrows):
        if giver.start < giver.end and taker.start < taker.end:
            # An arrow's end belongs to the slice round it, so it keeps clear of the slice's edges.
            arrow = {"name": "token", "cat": "token", "id": process << 32 | number}
            yield {"ph": "s", "ts": giver.end - 0.5, **arrow, **places[giver.track]}
            yield {"ph": "f", "bp": "e", "ts": taker.start + 0.5, **arrow, **places[taker.track]}
    if trace.full_at is not None:
        name = "the trace is full from here on"
        yield {"ph": "i", "s": "p", "name": name, "ts": trace.full_at, "pid": process}


def _rank(track: str) -> int:
    word = track.partition(" ")[0]
    return _ORDER.index(word) if word in _ORDER else len(_ORDER)
