"""Measurements as the cells of a table, and as JSON."""

import dataclasses
from typing import Any

from .measure import Measurement

HEADINGS = (
    "M x N x K",
    "Cycles",
    "Utilisation",
    "Of bound",
    "Of padded bound",
    "KiB read",
    "KiB written",
    "Cycles a second",
)
#: For a device that counts no cycles.
ESTIMATE_HEADINGS = ("M x N x K", "Estimated cycles", "KiB read", "KiB written")


def cells(measured: Measurement) -> list[str]:
    """One row under HEADINGS, or under ESTIMATE_HEADINGS if no cycles were counted."""
    traffic = [f"{count / 1024:,.1f}" for count in (measured.bytes_read, measured.bytes_written)]
    if measured.cycles is None:
        return [str(measured.shape), f"{measured.estimated_cycles:,}", *traffic]
    shares = measured.utilization, measured.share_of_bound, measured.share_of_padded_bound
    speed = measured.cycles_per_second
    return [
        str(measured.shape),
        f"{measured.cycles:,}",
        *(f"{share:.1%}" for share in shares),
        *traffic,
        f"{round(speed, -3):,.0f}" if speed else "",
    ]


def record(group: str, measured: Measurement) -> dict[str, Any]:
    """Everything that was measured."""
    figures = dataclasses.asdict(measured)
    del figures["shape"]
    return {"group": group, **measured.shape._asdict(), "macs": measured.shape.macs, **figures}
