"""Finds the races between a job and the next one of its ring, for which the engine reads ahead."""

from collections.abc import Iterator

from tilemac_spec.commands import COMMAND_BYTES, NOBODY, Unit
from tilemac_spec.mailbox import Entry

from .accesses import Access, Space
from .engine import Submission
from .grid import Grid
from .races import Race

#: Accesses, each with the index of its command.
_Accesses = list[tuple[int, Access]]


def fetch_races(before: Submission, entry: Entry) -> Iterator[Race]:
    """Where a job wrote the commands or the bindings of `entry`, which was waiting behind it."""
    records = (entry.first, entry.commands * COMMAND_BYTES), (entry.second, COMMAND_BYTES)
    fetches = [(0, Access(Space.MEMORY, Grid.in_memory(*record))) for record in records]
    writes = [(index, it) for index, _, it, _ in before.touched if it and it.writes]
    return _races(writes, fetches, "a job may not write the next one's commands or bindings")


def load_races(before: Submission, job: Submission) -> Iterator[Race]:
    """Where a job with OVERLAP breaks that bit's promise."""
    earlier, loads = _accesses(before, ~NOBODY), _accesses(job, Unit.LOAD)
    return _races(earlier, loads, "a job with OVERLAP may not load what the job before uses")


def _accesses(job: Submission, units: Unit) -> _Accesses:
    return [
        (index, access)
        for index, unit, memory, on_chip in job.touched
        if unit in units
        for access in (memory, *on_chip)
        if access
    ]


def _races(before: _Accesses, early: _Accesses, remedy: str) -> Iterator[Race]:
    for later, access in early:
        for earlier, other in before:
            hazard = other.space is access.space and (other.writes or access.writes)
            if hazard and (address := access.grid.first_shared(other.grid)) is not None:
                yield Race(earlier, later, access.space, address, remedy, across_jobs=True)
