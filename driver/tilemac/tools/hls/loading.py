"""Finding the function that `FILE:FUNCTION` names."""

import contextlib
import runpy
import sys
import traceback
from pathlib import Path

from tilemac_hw.hls import HlsError
from tilemac_hw.hls.language.function import Function


def load_function(target: str) -> Function:
    """Run the file, as an import would, and return its function under the name it has there."""
    file, _, name = (part.strip() for part in target.rpartition(":"))
    if not file or name.endswith(".py"):
        file, name = target.strip(), ""
    path = Path(file).expanduser()
    if not path.is_file():
        raise ValueError(f"{file} is not a file; name a function as FILE:FUNCTION")
    found = _run(path)
    functions = [key for key, value in found.items() if isinstance(value, Function)]
    if name in functions:
        function: Function = found[name]  # type: ignore[assignment]
        return function.with_directives(name=name)
    if callable(found.get(name)):
        raise ValueError(
            f"{name} in {file} is not marked for synthesis; put @hls.function above it, after "
            "`from tilemac_hw import hls`, and give its parameters and result types"
        )
    problem = f"{file} has no function {name!r}" if name else "name a function as FILE:FUNCTION"
    raise ValueError(f"{problem}; the file's hls functions are: {', '.join(functions) or 'none'}")


def _run(path: Path) -> dict[str, object]:
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # What it prints is no part of a report.
            return runpy.run_path(str(path))
    except HlsError:
        raise
    except SyntaxError as error:
        raise ValueError(f"{error.filename or path}, line {error.lineno}: {error.msg}") from error
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else str(path)
        raise ValueError(f"{where}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
