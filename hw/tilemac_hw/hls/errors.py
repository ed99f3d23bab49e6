"""Places in the user's source, and the error that points at one."""

import linecache
from collections.abc import Hashable
from typing import NamedTuple


class Place(NamedTuple):
    """A line of a source file."""

    file: str
    line: int

    @property
    def text(self) -> str:
        """What stands there."""
        return linecache.getline(self.file, self.line).strip()


class HlsError(ValueError):
    """A function is outside the subset, or its directives cannot be met."""

    def __init__(self, reason: str, place: Place) -> None:
        super().__init__(reason, place)
        self.reason, self.file, self.line = reason, place.file, place.line
        self._text = place.text

    def __str__(self) -> str:
        quoted = f"\n    {self._text}" if self._text else ""
        return f"{self.file}, line {self.line}: {self.reason}{quoted}"


class LimitError(HlsError):
    """The error for a `TooLarge`."""


class IntervalError(HlsError):
    """The II of the loop at the end of `nest` cannot be met. With none, it is the function's."""

    nest: tuple[Hashable, ...] = ()


class Refusal(Exception):
    """A reason for an HlsError, from code that does not know which line it is working on."""


class TooLarge(Refusal):
    """A design is past one of the limits on its size."""
