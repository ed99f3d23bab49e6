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
from typing import NoReturn

from amaranth.hdl import DriverConflict, Signal
from amaranth.hdl._nir import CombinationalCycle
from amaranth.lib import wiring

from tilemac_spec.config import Config

from . import convert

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
        libraries = {"amaranth", *sys.stdlib_module_names}
        places = [
            (frame.f_code.co_filename, line)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__", "").partition(".")[0] not in libraries
        ]
        message = str(error)
        # A conflict shows only in the whole netlist, and its message names both lines.
        if isinstance(error, DriverConflict):
            places = []
    summary = f"{type(error).__name__}: {message}"
    if not places:
        return summary
    file, line = places[-1]
    return f"{file}:{line}: {summary}\n    {linecache.getline(file, line).strip()}"


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
