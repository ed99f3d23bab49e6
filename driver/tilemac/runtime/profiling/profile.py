"""What a stretch of work cost."""

import collections
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from tilemac_spec.config import Config
from tilemac_spec.counters import COUNTER_BITS, COUNTERS

from ...transport.tracing import Trace, probing
from . import perfetto, summary

#: What the host counts, beside the device's own counters.
_TALLIES = ("macs", "passes", "estimated_cycles")


class Tally:
    """Running totals of the work sent to one device, from all its contexts."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._totals: collections.Counter[str] = collections.Counter()

    def add(self, **amounts: int) -> None:
        """Add to some of the totals."""
        with self._lock:
            self._totals.update(amounts)

    def read(self) -> dict[str, int]:
        """All the totals."""
        with self._lock:
            return {name: self._totals[name] for name in _TALLIES}


class Profile:
    """The cost of the work in a `with device.profile()` block, to be read once the block ends."""

    def __init__(self, config: Config, uri: str) -> None:
        self._config, self._uri = config, uri
        self._peak = config.rows * config.cols
        self._figures: dict[str, int] | None = None
        self._traced: perfetto.Traced | None = None

    @property
    def cycles(self) -> int | None:
        """Cycles from doorbell to fence, by the RTL's counter. None on `model`."""
        return self._finished().get("cycles")

    @property
    def estimated_cycles(self) -> int:
        """The compiler's estimate of `cycles`. It is not a measurement."""
        return self._finished()["estimated_cycles"]

    @property
    def macs(self) -> int:
        """Useful multiply-accumulates: M x N x K for each pass, without padding."""
        return self._finished()["macs"]

    @property
    def passes(self) -> int:
        """Products of 8-bit slices. An int8 matmul is one."""
        return self._finished()["passes"]

    @property
    def utilization(self) -> float | None:
        """macs / (cycles x rows x cols), from 0 to 1. None on `model`."""
        if self.cycles is None:
            return None
        return self.macs / (self.cycles * self._peak) if self.cycles else 0.0

    @property
    def bytes_read(self) -> int:
        """Bytes that the engine read from device memory, commands included."""
        return self._finished()["bytes_read"]

    @property
    def bytes_written(self) -> int:
        """Bytes that the engine wrote to device memory."""
        return self._finished()["bytes_written"]

    @property
    def counters(self) -> Mapping[str, int]:
        """The device's counters by name, busy and stall cycles among them."""
        figures = self._finished()
        return MappingProxyType({name: figures[name] for name in COUNTERS if name in figures})

    def summary(self) -> str:
        """Each unit's cycles by state, the place on the roofline, and what limits the run."""
        text = summary.as_text(self._summary())
        if self._traced and self._traced.trace.full_at:
            text += f"\nThe trace stops at cycle {self._traced.trace.full_at:,}, where it was full."
        return text

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a trace that Perfetto opens. The device must be `sim:probe`."""
        self._finished()
        if self._traced is None:
            probe = probing(self._uri if self._uri.startswith("sim:") else "sim")
            raise ValueError(
                f"{self._uri} keeps no trace; open the device as {probe!r}, or run the script "
                "with `tilemac profile`. Profile.summary() works on any device."
            )
        Path(path).expanduser().write_bytes(perfetto.encode([self._traced]))

    def __repr__(self) -> str:
        if self._figures is None:
            return "<Profile, not finished>"
        if self.utilization is None:
            cost = f"an estimated {self.estimated_cycles:,} cycles"
        else:
            cost = f"{self.cycles:,} cycles, {self.utilization:.1%} utilization"
        return f"<Profile: {self.macs:,} MACs in {self.passes} passes, {cost}>"

    def _summary(self) -> dict[str, Any]:
        return summary.summarize(self._config, self.counters, self.macs)

    def _finish(
        self, before: Mapping[str, int], after: Mapping[str, int], trace: Trace | None = None
    ) -> None:
        self._figures = {name: after[name] - before[name] for name in after}
        for name in COUNTERS.keys() & after.keys():
            self._figures[name] %= 1 << COUNTER_BITS
        if trace is not None:
            self._traced = perfetto.Traced(self._uri, trace, self.counters)

    def _finished(self) -> dict[str, int]:
        if self._figures is None:
            raise ValueError("a profile has no figures until its `with` block has ended normally")
        return self._figures
