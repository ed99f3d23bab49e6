"""Measuring a block of work: the device's counters, the host's tallies, and a trace."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from tilemac_spec.counters import COUNTER_BITS, COUNTERS

from ...transport.tracing import Slice
from ..launch import Launcher
from . import perfetto, summary


class Meter:
    """It hears of the work of every context of a device while `measuring`."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher, self._transport = launcher, launcher.driver.transport
        self.config, self.uri = launcher.config, self._transport.uri
        self._lock = threading.Lock()
        self._tallies: Counter[str] = Counter()
        #: The host's calls on the device's clock, with a track for each thread, if it is tracing.
        self._calls: list[Slice] | None = None
        #: The results, once the block has ended.
        self.figures: Counter[str] | None = None
        self.traced: perfetto.Traced | None = None

    @contextlib.contextmanager
    def measuring(self) -> Iterator[None]:
        """Entering and leaving the block both wait for all the work so far."""
        before = self._totals()
        with self._launcher.driver.tracing() as read_trace:
            self._calls = [] if read_trace else None
            try:
                self._launcher.meters.append(self)
                began = time.perf_counter_ns()
                yield
                self._settle()
                elapsed = time.perf_counter_ns() - began
            finally:
                self._launcher.meters.remove(self)
            figures = self._totals()
            trace = read_trace() if read_trace else None
        figures.subtract(before)
        figures.update(self._tallies, elapsed_ns=elapsed)
        for name in COUNTERS.keys() & figures.keys():
            figures[name] %= 1 << COUNTER_BITS
        self.figures = figures
        if trace:
            trace.slices += self._calls or []
            self.traced = perfetto.Traced(self.uri, trace, self.counters())

    def add(self, amounts: Mapping[str, int]) -> None:
        """Add to some of the tallies."""
        with self._lock:
            self._tallies.update(amounts)

    @contextlib.contextmanager
    def call(self, name: str, arrays: tuple[Any, ...]) -> Iterator[None]:
        """A block that is one call on these arrays."""
        if self._calls is None:
            yield
            return
        start, began = int(self._transport.now()), time.perf_counter()
        yield
        details = {
            "arrays": ", ".join(f"{a.dtype}{a.shape}" for a in arrays),
            "host_ms": round(1000 * (time.perf_counter() - began), 3),
        }
        track = f"host {threading.current_thread().name}"
        self._calls.append(Slice(track, name, start, int(self._transport.now()), details))

    def finished(self) -> Counter[str]:
        """The figures."""
        if self.figures is None:
            raise ValueError("a profile has no figures until its `with` block has ended normally")
        return self.figures

    def counters(self) -> dict[str, int]:
        """Those of the figures that the hardware counted."""
        return {name: self.finished()[name] for name in COUNTERS if name in self.finished()}

    def summary(self) -> dict[str, Any]:
        """What limits the run, ready for JSON."""
        return summary.summarize(self.config, self.finished(), self._transport)

    def _settle(self) -> None:
        # The counters are the whole device's, so all its contexts must come to rest.
        with self._launcher.using("profile"):
            for other in list(self._launcher.family):
                # Another context may close at any moment, and its faults are its own to hear of.
                with contextlib.suppress(ValueError):
                    other.context.synchronize()
            self._launcher.wait()

    def _totals(self) -> Counter[str]:
        self._settle()
        return Counter(self._launcher.driver.counters() | self._launcher.driver.traffic())
