"""The RTL under the debugger. Its units run concurrently, and it pauses as a command finishes."""

import collections
import functools
from collections.abc import Callable, Collection

import numpy as np

from tilemac_spec.commands import Scratchpad, Unit
from tilemac_spec.config import Config
from tilemac_spec.faults import Cause, Fault

from ..probe.taps import Tap
from ..probe.timeline import JOB_TAKEN, read_job, unit_signal
from ..probe.transport import ALL_CYCLES, ProbeTransport
from .machine import Listener, Machine

#: Cycles from a unit's finish until its RAM holds the last write. The next command's first write
#: can follow in the cycle after.
_LANDING = 2
#: How much longer a result that is not `settled` gets, since an edit may have added registers.
_GRACE = 16


class RtlMachine(Machine):
    """The device `sim:probe`."""

    transport: ProbeTransport

    def __init__(self, probe: ProbeTransport, config: Config) -> None:
        super().__init__(config, probe.memory.stop)
        self.transport = probe
        #: Asked in each cycle of a command's grace, until it says that the result is all there.
        self.settled: Callable[[int], bool] = lambda place: True
        self._listener: Listener | None = None
        self._taps: list[Tap] = []
        self._started = {unit: collections.deque[int]() for unit in Unit}
        #: Finished commands of which the listener has yet to hear.
        self._landing: dict[int, Tap] = {}
        self._cut_short: set[int] = set()
        self._ending: Tap | None = None

    def scratchpad(self, which: Scratchpad) -> np.ndarray:
        return self.transport.scratchpad(which)

    def accumulators(self) -> np.ndarray:
        return self.transport.accumulators()

    def read_memory(self, address: int, into: memoryview) -> None:
        self.transport.read_memory(address, into)

    def under_way(self) -> Collection[int]:
        return self._cut_short.union(self._landing, *self._started.values())

    def attach(self, listener: Listener) -> None:
        probe, self._listener = self.transport, listener
        self._taps.append(probe.stop(self._take, when=JOB_TAKEN))
        for unit in Unit:
            for action, name in ((self._start, "_queue.starting"), (self._finish, ".finish.valid")):
                when = {unit_signal(unit, name): 1}
                self._taps.append(probe.stop(functools.partial(action, unit), when=when))

    def detach(self) -> None:
        for tap in filter(None, [*self._taps, *self._landing.values(), self._ending]):
            self.transport.remove(tap)
        self._listener = None

    def _take(self) -> None:
        # A staged job is taken in the very cycle in which the one before it ends.
        self._end()
        probe = self.transport
        for places in self._started.values():
            places.clear()
        self._cut_short.clear()
        later = ALL_CYCLES[probe.now() + 1 :]
        self._ending = probe.stop(self._end, when={"engine.control__running": 0}, cycles=later)
        if self._listener:
            self._listener.started(read_job(probe))

    def _start(self, unit: Unit) -> None:
        self._started[unit].append(self.transport.peek(unit_signal(unit, ".order__payload.index")))

    def _finish(self, unit: Unit) -> None:
        if not self._ending or not self._started[unit]:
            return
        place, first = self._started[unit].popleft(), self.transport.now() + _LANDING
        cycles = range(first, first + _GRACE + 1)

        def look() -> None:
            if self.settled(place) or self.transport.now() == cycles[-1]:
                self._announce(place)

        self._landing[place] = self.transport.stop(look, cycles=cycles)

    def _announce(self, place: int) -> None:
        self.transport.remove(self._landing.pop(place))
        if self.transport.peek("engine.control__fault.cause") and not self.settled(place):
            # A fault stops the engine at once, and the writes still in its pipelines are lost.
            self._cut_short.add(place)
        elif self._listener:
            self._listener.finished(place)

    def _end(self) -> None:
        if self._ending is None:
            return
        self.transport.remove(self._ending)
        self._ending = None
        for place in list(self._landing):
            self._announce(place)
        cause, command, address = (
            self.transport.peek(f"engine.control__fault.{name}") for name in Fault._fields
        )
        if self._listener:
            self._listener.ended(Fault(Cause(cause), command, address) if cause else None)
