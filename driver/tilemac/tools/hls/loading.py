"""Finding the function that `FILE:FUNCTION` names."""

from pathlib import Path

from tilemac_hw.hls import HlsError
from tilemac_hw.hls.language.function import Function

from ..python_file import run_file


def load_function(target: str) -> Function:
    """Run the file, as an import would, and return that function of it."""
    file, _, name = (part.strip() for part in target.rpartition(":"))
    if not file or name.endswith(".py"):
        file, name = target.strip(), ""
    path = Path(file).expanduser()
    if not path.is_file():
        raise ValueError(f"{file} is not a file; name a function as FILE:FUNCTION")
    found = run_file(path, passing=(HlsError,))
    functions = [key for key, value in found.items() if isinstance(value, Function)]
    if name in functions:
        function: Function = found[name]
        return function
    if callable(found.get(name)):
        raise ValueError(
            f"{name} in {file} is not marked for synthesis; put @hls.function above it, after "
            "`from tilemac_hw import hls`, and give its parameters and result types"
        )
    problem = f"{file} has no function {name!r}" if name else "name a function as FILE:FUNCTION"
    raise ValueError(f"{problem}; the file's hls functions are: {', '.join(functions) or 'none'}")
