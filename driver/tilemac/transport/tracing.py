"""What a device that can see inside itself hands to the profiler."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from .uri import Uri


def probing(uri: str) -> str:
    """For a simulator's URI, the probing one's with the same options. A board's and others stay."""
    parsed = Uri.parse(uri)
    board = "board" in parsed.options
    ordinary = parsed.scheme == "sim" and parsed.target in ("", "verilator", "cxxrtl")
    return str(replace(parsed, target="probe")) if ordinary and not board else uri


class Slice(NamedTuple):
    """Cycles from `start` up to `end` on one track. A track's slices never overlap."""

    track: str
    name: str
    start: int
    end: int
    details: Mapping[str, object]


@dataclass
class Trace:
    """Slices, with each track's in order of time."""

    slices: list[Slice] = field(default_factory=list)
    #: Pairs of slices, of which the second waited for the first.
    arrows: list[tuple[Slice, Slice]] = field(default_factory=list)
    #: The cycle from which slices are missing for want of room, if any are.
    full_at: int | None = None


class Tracer(Protocol):
    """A recording under way."""

    def read(self) -> Trace:
        """All that has happened so far."""

    def close(self) -> None:
        """Stop recording."""
