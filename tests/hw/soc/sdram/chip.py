"""The simulators' model of an SDRAM chip, clocked from Python."""

import ctypes
import functools
import weakref
from ctypes import c_char_p, c_double, c_uint, c_uint32, c_uint64, c_void_p
from pathlib import Path

from tilemac_build import cache
from tilemac_sim.board.wiring import INCLUDES, Wiring
from tilemac_sim.rtl import compiler

#: As `Lines` has them.
LINES = ("enable", "ras", "cas", "we", "bank", "address", "mask", "drive", "written", "step")


@functools.cache
def library():
    source = Path(__file__).with_name("chip_bench.cc")

    def build(folder):
        flags = ["-O2", "-fno-exceptions", "-fno-rtti", f"-I{INCLUDES[0]}"]
        objects = compiler.compile_objects(folder, {source: flags})
        compiler.link(folder, objects, folder / compiler.LIBRARY, libcxx=False)

    folder = cache.entry("chip", cache.digest(source, *INCLUDES), build, label="the SDRAM's model")
    loaded = ctypes.CDLL(str(folder / compiler.LIBRARY))
    for name, result, arguments in [
        ("open", c_void_p, [c_double, c_void_p]),
        ("close", None, [c_void_p]),
        ("clock", c_uint, [c_void_p, c_void_p, c_uint64]),
        ("phase", c_double, [c_void_p]),
        ("failure", c_char_p, [c_void_p]),
    ]:
        function = getattr(loaded, f"bench_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


class Chip:
    def __init__(self, mhz, *, steps=48, column_bits=9, **wiring):
        wired = Wiring(steps=steps, column_bits=column_bits, **wiring)
        self._bench = library().bench_open(1000 / mhz, ctypes.byref(wired))
        weakref.finalize(self, library().bench_close, self._bench)

    def clock(self, cycles=1, *, enable=1, **lines):
        """Hold the lines for some cycles. Returns what the FPGA reads in the cycle after."""
        values = (c_uint32 * len(LINES))(enable, *(lines.get(name, 0) for name in LINES[1:]))
        return library().bench_clock(self._bench, values, cycles)

    @property
    def phase_ns(self):
        return library().bench_phase(self._bench)

    @property
    def failure(self):
        return library().bench_failure(self._bench).decode()
