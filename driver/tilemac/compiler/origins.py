"""Where in the user's source an operation came from, and errors that show the place."""

import inspect
import itertools
import linecache
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ..errors import CompileError

_NOT_THE_USERS = ("tilemac.", "tilemac_hw.", "numpy.")


class Origin(NamedTuple):
    """An instruction, by its offset in some code. -1 stands for the function's first line."""

    code: CodeType
    offset: int


def _is_users(frame: FrameType) -> bool:
    return not frame.f_globals.get("__name__", "").startswith(_NOT_THE_USERS)


def of_caller() -> Origin:
    """The user's innermost call that is under way."""
    frame = inspect.currentframe()
    assert frame is not None
    while frame.f_back and not _is_users(frame):
        frame = frame.f_back
    return Origin(frame.f_code, frame.f_lasti)


def of_error(error: BaseException) -> Origin:
    """The user's innermost line that an error has passed through."""
    entry = error.__traceback__
    assert entry is not None
    found = Origin(entry.tb_frame.f_code, entry.tb_lasti)
    while entry:
        if _is_users(entry.tb_frame):
            found = Origin(entry.tb_frame.f_code, entry.tb_lasti)
        entry = entry.tb_next
    return found


def of_function(function: Callable[..., Any]) -> Origin:
    """A function's first line."""
    return Origin(inspect.unwrap(function).__code__, -1)


def located(message: str, origin: Origin) -> CompileError:
    """An error that shows the line, and marks the operation in it."""
    code = origin.code
    line = last_line = start = end = None
    if origin.offset >= 0:
        positions = itertools.islice(code.co_positions(), origin.offset // 2, None)
        line, last_line, start, end = next(positions)
    line = line or code.co_firstlineno
    text = f"{code.co_filename}, line {line}, in {code.co_name}: {message}"
    linecache.checkcache(code.co_filename)
    if source := linecache.getline(code.co_filename, line).rstrip():
        text += f"\n    {source.strip().expandtabs(1)}"
        if start is not None:
            # Positions count the bytes of UTF-8.
            raw, end = source.encode(), end if last_line == line else None
            before, marked = (
                part.decode(errors="ignore") for part in (raw[:start], raw[start:end])
            )
            text += f"\n    {' ' * len(before.lstrip())}{'^' * len(marked)}"
    return CompileError(text)
