"""The process that elaborates one design: `python -m tilemac_hw.elaborate REQUEST NETLIST`."""

import gc
import json
import linecache
import os
import pkgutil
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import NoReturn

import amaranth
from amaranth.hdl import Signal
from amaranth.hdl._nir import CombinationalCycle
from amaranth.lib import wiring

from tilemac_spec.config import Config

from . import convert

#: The folder that holds the installed libraries.
_INSTALLED = Path(amaranth.__file__).parents[1]
#: Makes a file's text of a design, its name, and the inputs that it has beside its own ports.
Writer = Callable[[wiring.Component, str, list[Signal]], str]


def elaborate(request: str, write: Writer = convert.to_rtlil) -> str:
    """What `write` makes of the design that `export.Top.request` describes."""
    fields = json.loads(request)
    factory, arguments, inputs = pkgutil.resolve_name(fields["factory"]), fields["arguments"], []
    if arguments["source_hash"] is None:
        inputs.append(Signal(32, name="source_hash"))
        arguments["source_hash"] = inputs[0]
    return write(factory(Config(**fields["config"]), **arguments), fields["name"], inputs)


def main(request: str, output: str, write: Writer = convert.to_rtlil) -> NoReturn:
    """Write the netlist, or say what is wrong with the design. Then end the process."""
    gc.disable()  # Nothing becomes garbage before the end, so collecting only costs time.
    sys.setrecursionlimit(20_000)  # Amaranth recurses once for each gate along a path.
    status = 1
    try:
        Path(output).write_text(elaborate(request, write), encoding="utf-8")
        status = 0
    except CombinationalCycle as error:
        print(f"The gateware has a combinational loop. Put a register on it.\n{error}")
    except Exception as error:
        print(f"{_summary(error)}\n")
        traceback.print_exc(file=sys.stdout)
    sys.stdout.flush()
    os._exit(status)  # A normal exit would bury an error under warnings about unused modules.


def _summary(error: Exception) -> str:
    """The error, at the last line of the gateware's own Python that led to it."""
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        places, message = [(error.filename, error.lineno)], error.msg
    else:
        frames = traceback.walk_tb(error.__traceback__)
        places = [(it.f_code.co_filename, line) for it, line in frames if _is_gateware(it)]
        message = str(error)
    summary = f"{type(error).__name__}: {message}"
    if not places:
        return summary
    file, line = places[-1]
    return f"{file}:{line}: {summary}\n    {linecache.getline(file, line).strip()}"


def _is_gateware(frame: FrameType) -> bool:
    """Whether a frame is the design's, and not a library's or that of the code which converts it.

    An error that shows only in the whole design, such as two drivers of a signal, has none.
    """
    module, file = frame.f_globals.get("__name__", ""), frame.f_code.co_filename
    package = module.partition(".")[0]
    # A dataclass's methods, for one, are in no file.
    if module in ("__main__", __name__, convert.__name__) or file.startswith("<"):
        return False
    is_library = package in sys.stdlib_module_names or Path(file).is_relative_to(_INSTALLED)
    return package.startswith("tilemac") or not is_library


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
