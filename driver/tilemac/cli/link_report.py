"""The rates through each link that `tilemac run` and `tilemac generate` give for `sim?board=`."""

import statistics
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import report

if TYPE_CHECKING:
    from ..tools.link_time import CallLog, Calls

Rates = list[dict[str, Any]]
_STARTS = {"inferences": "first run", "tokens": "first two tokens"}


def rates(
    log: "CallLog", first: Sequence["Calls"], later: Sequence["Calls"], unit: str
) -> Rates | None:
    """For each link: the time of the `first` steps, and the rate of the median `later` one.

    A step that stays on the host takes none of the board's time, and so has no rate.
    """
    if log.board is None or not any([*first, *later]):
        return None
    start = log.times([call for calls in first for call in calls])
    times = [log.times(calls) for calls in later if calls]
    return [
        {
            "link": name,
            "start_seconds": start[name],
            f"{unit}_per_second": 1 / statistics.median(it[name] for it in times)
            if times
            else None,
        }
        for name in start
    ]


def text(found: Rates | None, unit: str) -> str:
    """A table after a blank line, or nothing."""
    if found is None:
        return ""
    rows = [["link", f"{unit} a second", f"{_STARTS[unit]}, with the upload"]]
    for entry in found:
        rate = entry[f"{unit}_per_second"]
        rows.append(
            [entry["link"], _rate(rate) if rate else "", f"{entry['start_seconds']:,.2f} s"]
        )
    return (
        f"\n\n{report.table(rows)}\nThese are the measured cycles at the board's clock, plus a "
        "model of each link, without the host's own time."
    )


def _rate(rate: float) -> str:
    """With two figures at least, since a streamed model can take minutes."""
    return f"{rate:,.1f}" if rate >= 1 else f"{rate:.2g}"
