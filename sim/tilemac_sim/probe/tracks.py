"""A timeline laid out on the profiler's tracks."""

import collections
import dataclasses
import functools
import itertools
from pathlib import Path
from typing import TYPE_CHECKING

from tilemac.transport.tracing import Slice, Trace
from tilemac_fw import build
from tilemac_fw.image import Image
from tilemac_spec.commands import COMMAND_BYTES, Command, Unit
from tilemac_spec.faults import Cause
from tilemac_spec.floats import Operand

from .events import Span
from .timeline import Timeline

if TYPE_CHECKING:
    from .transport import ProbeTransport

#: About 400,000 changes of state, which make a file that Perfetto still opens quickly.
MOST_BYTES = 1 << 23
_WHOLE_DEVICE = {"cycles": "doorbell to fence", "engine_cycles": "engine"}


class Tracks:
    """The `Tracer` of a probing simulator."""

    def __init__(self, probe: "ProbeTransport") -> None:
        self._probe = probe
        self._timeline = Timeline(probe, ports=False, most_bytes=MOST_BYTES)

    def close(self) -> None:
        """Stop recording."""
        self._timeline.close()

    def read(self) -> Trace:
        """The firmware's lines, the submissions, and each unit's commands and states."""
        trace = Trace(full_at=self._timeline.full_at)
        end = trace.full_at or self._probe.now()
        self._add_firmware(trace, end)
        for number, job in enumerate(self._timeline.jobs(), 1):
            details = {"context": job.context, "commands": len(job.records) // COMMAND_BYTES}
            fault = {"fault": Cause(job.cause).name} if job.cause else {}
            name = f"submission {number}"
            trace.slices.append(
                Slice("submissions", name, job.start, job.end or self._probe.now(), details | fault)
            )
        self._add_commands(trace)
        for counter, start, stop in sorted(self._timeline.states(), key=lambda s: s.start):
            track = _WHOLE_DEVICE.get(counter) or f"{counter.partition('_')[0]} state"
            trace.slices.append(Slice(track, counter, start, stop, {}))
        return trace

    def _add_firmware(self, trace: Trace, end: int) -> None:
        path = self._probe.firmware
        locate = functools.cache(Image(Path(path) if path else build.firmware()).locate)

        def line_at(address: int) -> str:
            return locate(address).split(", ", 1)[-1].replace("`", "")

        fetches = [fetch for fetch in self._timeline.fetches() if fetch.cycle < end]
        runs = [
            (line, list(run))
            for line, run in itertools.groupby(fetches, lambda fetch: line_at(fetch.address))
        ]
        stops = [*(run[0].cycle for _, run in runs[1:]), end]
        for (line, run), stop in zip(runs, stops, strict=False):
            details = {"address": hex(run[0].address), "instructions": len(run)}
            trace.slices.append(Slice("firmware", line, run[0].cycle, stop, details))

    def _add_commands(self, trace: Trace) -> None:
        jobs, free = self._timeline.jobs(), dict.fromkeys(Unit, 0)
        #: The slices whose tokens are not yet taken, by job, giver and taker.
        given = collections.defaultdict[tuple[int, Unit, Unit], collections.deque[Slice]](
            collections.deque
        )
        for span in self._timeline.commands():
            # A unit overlaps its commands, so each is drawn for as long as it is the oldest.
            end = span.finish or jobs[span.job].end or self._probe.now()
            drawn = _slice(span, min(max(span.start, free[span.unit]), end), end)
            trace.slices.append(drawn)
            free[span.unit] = end
            for giver in span.command.wait if span.command else ():
                if tokens := given[span.job, giver, span.unit]:
                    trace.arrows.append((tokens.popleft(), drawn))
            for taker in span.command.signal if span.command else ():
                given[span.job, span.unit, taker].append(drawn)


def _slice(span: Span, start: int, end: int) -> Slice:
    details = {"submission": span.job + 1, "command": span.place}
    times = {"started": span.start, "finished": span.finish}
    name = type(span.command).__name__ if span.command else "illegal"
    track = f"{str(span.unit.name).lower()} commands"
    return Slice(track, name, start, end, details | times | _fields(span.command))


def _fields(command: Command | None) -> dict[str, object]:
    values = (
        {f.name: getattr(command, f.name) for f in dataclasses.fields(command)} if command else {}
    )
    return {name: _shown(value) for name, value in values.items()}


def _shown(value: int) -> object:
    if isinstance(value, Operand):
        return repr(value)
    return getattr(value, "name", None) or int(value)
