"""What a stretch of work cost."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import MappingProxyType

from ...transport.tracing import probing
from ..launch import Launcher
from . import perfetto, summary
from .meter import Meter


@contextlib.contextmanager
def profiled(launcher: Launcher) -> Iterator["Profile"]:
    """`Device.profile`."""
    with (meter := Meter(launcher)).measuring():
        yield Profile(meter)


class Profile:
    """The cost of the work in a `with device.profile()` block, to be read once the block ends."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter

    @property
    def cycles(self) -> int | None:
        """Cycles from doorbell to fence, by the RTL's counter. None on `model`."""
        return self._meter.finished().get("cycles")

    @property
    def estimated_cycles(self) -> int:
        """The compiler's estimate of `cycles`. It is not a measurement."""
        return self._meter.finished()["estimated_cycles"]

    @property
    def macs(self) -> int:
        """Useful multiply-accumulates: M x N x K for each pass, without padding."""
        return self._meter.finished()["macs"]

    @property
    def passes(self) -> int:
        """Products of 8-bit slices. An int8 matmul is one."""
        return self._meter.finished()["passes"]

    @property
    def utilization(self) -> float | None:
        """macs / (cycles x rows x cols), from 0 to 1. None on `model`."""
        peak = self._meter.config.rows * self._meter.config.cols
        if self.cycles is None:
            return None
        return self.macs / (self.cycles * peak) if self.cycles else 0.0

    @property
    def bytes_read(self) -> int:
        """Bytes that the engine read from device memory, commands included."""
        return self._meter.finished()["bytes_read"]

    @property
    def bytes_written(self) -> int:
        """Bytes that the engine wrote to device memory."""
        return self._meter.finished()["bytes_written"]

    @property
    def submissions(self) -> int:
        """Command buffers that the host gave the device."""
        return self._meter.finished()["submissions"]

    @property
    def bytes_to_device(self) -> int:
        """Bytes that the host copied to device memory, commands and their bindings included."""
        return self._meter.finished()["bytes_to_device"]

    @property
    def bytes_from_device(self) -> int:
        """Bytes that the host copied back from device memory."""
        return self._meter.finished()["bytes_from_device"]

    @property
    def counters(self) -> Mapping[str, int]:
        """The device's counters by name, busy and stall cycles among them."""
        return MappingProxyType(self._meter.counters())

    def summary(self) -> str:
        """Each unit's cycles by state, the place on the roofline, and what limits the run."""
        text, traced = summary.as_text(self._meter.summary()), self._meter.traced
        if traced and traced.trace.full_at:
            text += f"\nThe trace stops at cycle {traced.trace.full_at:,}, where it was full."
        return text

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a trace that Perfetto opens. The device must be `sim:probe`."""
        self._meter.finished()
        uri = self._meter.uri
        if self._meter.traced is None:
            probe = probing(uri) if probing(uri) != uri else "sim:probe"
            raise ValueError(
                f"{uri} keeps no trace; open the device as {probe!r}, or run the script "
                "with `tilemac profile`. Profile.summary() works on any device."
            )
        Path(path).expanduser().write_bytes(perfetto.encode([self._meter.traced]))

    def __repr__(self) -> str:
        if self._meter.figures is None:
            return "<Profile, not finished>"
        if self.utilization is None:
            cost = f"an estimated {self.estimated_cycles:,} cycles"
        else:
            cost = f"{self.cycles:,} cycles, {self.utilization:.1%} utilization"
        return f"<Profile: {self.macs:,} MACs in {self.passes} passes, {cost}>"
