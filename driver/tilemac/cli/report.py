"""Printing a command's result, for people or as JSON. Text is never read as markup."""

import contextlib
import json
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tilemac.runtime.profiling.profile import Profile


def show(result: object, text: str, as_json: bool) -> None:
    """Print `result` as JSON, or else `text`."""
    print(json.dumps(result, indent=2, default=str) if as_json else text)


def note(text: str) -> None:
    """Say on standard error how an input was read."""
    print(f"tilemac: note: {printable(text)}", file=sys.stderr)


def warn(text: str) -> None:
    """Say on standard error that a result may not be what was meant."""
    print(f"tilemac: warning: {printable(text)}", file=sys.stderr)


@contextlib.contextmanager
def plain_warnings() -> Iterator[None]:
    """Show Python's warnings as `warn` does, without a file and a line."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: warn(str(message))
        yield


def printable(name: str) -> str:
    """A name from a file, with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in name)


def table(rows: Iterable[Sequence[object]], align: Callable[[str, int], str] = str.ljust) -> str:
    """The rows, with their columns lined up."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(align, row, widths)).rstrip() for row in cells)


def binary_size(nbytes: float) -> str:
    """A size such as "1.5 MiB"."""
    for unit in ("bytes", "KiB", "MiB"):
        if nbytes < 1000:
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1024
    return f"{nbytes:.3g} GiB"


def cost(profile: "Profile") -> dict[str, Any]:
    """A profile's figures, for JSON."""
    names = ("cycles", "macs", "utilization", "passes", "bytes_read", "bytes_written")
    return {name: getattr(profile, name) for name in names}


def cost_rows(profile: "Profile") -> list[tuple[str, str]]:
    """A profile's figures, for `table`."""
    if profile.cycles is None:
        return [("cycles", f"not measured here; an estimated {profile.estimated_cycles:,}")]
    return [("cycles", f"{profile.cycles:,}"), ("utilization", f"{profile.utilization:.1%}")]
