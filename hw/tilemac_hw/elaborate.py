"""The process that elaborates one design: `python -m tilemac_hw.elaborate REQUEST NETLIST`."""

import gc
import json
import os
import pkgutil
import sys
import traceback
from pathlib import Path

from amaranth.hdl._nir import CombinationalCycle

from tilemac_spec.config import Config

from .convert import to_rtlil


def elaborate(request: str) -> str:
    """The RTLIL of the design that `export.Top.request` describes."""
    fields = json.loads(request)
    factory = pkgutil.resolve_name(fields["factory"])
    return to_rtlil(factory(Config(**fields["config"]), **fields["arguments"]), fields["name"])


def main(request: str, output: str) -> int:
    """Write the netlist, or say what is wrong with the design."""
    gc.disable()  # Nothing becomes garbage before the end, so collecting only costs time.
    sys.setrecursionlimit(20_000)  # Amaranth recurses once for each gate along a path.
    try:
        Path(output).write_text(elaborate(request), encoding="utf-8")
    except CombinationalCycle as error:
        print(f"The gateware has a combinational loop. Put a register on it.\n{error}")
        return 1
    except Exception:
        traceback.print_exc(file=sys.stdout)
        return 1
    return 0


if __name__ == "__main__":
    status = main(*sys.argv[1:])
    sys.stdout.flush()
    os._exit(status)  # A normal exit would bury an error under warnings about unused modules.
