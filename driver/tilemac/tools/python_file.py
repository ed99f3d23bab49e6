"""Running a user's Python file for the names that it defines."""

import contextlib
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any


def run_file(path: Path, passing: tuple[type[Exception], ...] = ()) -> dict[str, Any]:
    """Run it as an import would. Its errors, `passing` aside, become a ValueError with the line."""
    if not path.is_file():
        raise ValueError(f"{path} is not a file")
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # What it prints is no part of a report.
            return runpy.run_path(str(path))
    except passing:
        raise
    except SyntaxError as error:
        line = f", line {error.lineno}" if error.lineno else ""
        raise ValueError(f"{error.filename or path}{line}: {error.msg}") from error
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else str(path)
        raise ValueError(f"{where}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
