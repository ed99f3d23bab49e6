"""What the hardware did, in the protocol's own terms."""

from dataclasses import dataclass
from typing import NamedTuple

from tilemac_spec.commands import Command, Unit


@dataclass
class Job:
    """One submission, from the cycle in which the engine took it to the one in which it ended."""

    start: int
    context: int
    #: Where its commands lie, the bytes that were there, and each slot's base.
    address: int
    records: bytes
    bindings: tuple[int, ...]
    end: int | None = None
    #: The engine's fault, or 0.
    cause: int = 0


class Span(NamedTuple):
    """A command, from taking its tokens to giving its own. `job` is a place in the list of jobs.

    A unit starts a command before its last has finished, so spans overlap. `finish` is None for
    one that has not finished, and `command` for one that is illegal.
    """

    job: int
    place: int
    unit: Unit
    command: Command | None
    start: int
    finish: int | None


class Burst(NamedTuple):
    """An AXI burst, from its address's handshake to its last beat or its response.

    `place` is that of the command that it serves, or that it fetches. `address` and `nbytes` are
    the bytes wanted, of which the first and last beats may hold only some.
    """

    write: bool
    fetch: bool
    job: int
    place: int
    address: int
    nbytes: int
    start: int
    beats: tuple[int, ...]
    finish: int | None


class Access(NamedTuple):
    """A word that the host (over MMIO) or the control core read or wrote."""

    cycle: int
    write: bool
    address: int
    value: int


class Fetch(NamedTuple):
    """An instruction that the control core fetched. It runs each one that it fetches."""

    cycle: int
    address: int
    word: int


class Stretch(NamedTuple):
    """Cycles from `start` up to `end` that one counter counted, such as "matrix_stall_load"."""

    counter: str
    start: int
    end: int
