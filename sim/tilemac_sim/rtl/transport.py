"""The transport to a simulator loaded into this process. ctypes releases the GIL in each call."""

import os
import weakref
from collections.abc import Sequence
from ctypes import c_char_p, c_double, c_int, c_uint32, c_uint64, c_void_p
from pathlib import Path

import numpy as np

from tilemac.errors import DeviceFault, DeviceNotFound, DeviceTimeout
from tilemac.transport.base import Transport
from tilemac.transport.bounds import check_registers, memory_bytes

from .library import load
from .options import Options

#: One `wait` at most. It counts cycles and not seconds, so that every run is the same.
MOMENT_CYCLES = 1 << 15
#: Python can take a Ctrl-C only between two calls.
_CALL_CYCLES = 1 << 11

_OPENING = {"sim_open": (c_void_p, [c_uint64, c_uint64, c_double, c_uint64, c_char_p])}
_FUNCTIONS = {
    "sim_close": (None, [c_void_p]),
    "sim_now": (c_uint64, [c_void_p]),
    "sim_interrupt": (c_int, [c_void_p]),
    "sim_failure": (c_char_p, [c_void_p]),
    "sim_run": (c_int, [c_void_p, c_uint64]),
    "sim_read": (c_int, [c_void_p, c_void_p, c_void_p, c_uint64]),
    "sim_write": (c_int, [c_void_p, c_uint32, c_void_p, c_uint64]),
    "sim_read_memory": (c_int, [c_void_p, c_uint64, c_void_p, c_uint64]),
    "sim_write_memory": (c_int, [c_void_p, c_uint64, c_void_p, c_uint64]),
}
#: By `Status` in harness/failure.h.
_ERRORS = {1: DeviceFault, 2: DeviceTimeout, 3: MemoryError, 4: OSError}


class RtlTransport(Transport):
    """One instance of the design, just out of reset. Any number can be open at once."""

    tick = "cycles"

    def __init__(self, library: Path, uri: str, options: Options) -> None:
        self.uri = uri
        self.memory = range(options.memory)
        self.firmware = options.firmware
        self.timeout = 1_000_000 + 100 * options.latency
        self._library = load(library, _FUNCTIONS)
        vcd = os.fsencode(options.vcd) if options.vcd else None
        self._handle = self._open(library, options, vcd)
        if not self._handle:
            raise ValueError(f"cannot write the waveform to {options.vcd!r}")
        self._free = weakref.finalize(self, self._library.sim_close, self._handle)
        # At exit, another thread may still be inside the simulator.
        self._free.atexit = False

    def _open(self, library: Path, options: Options, vcd: bytes | None) -> int:
        sim_open = load(library, _OPENING).sim_open
        return sim_open(options.memory, options.latency, options.stall, options.seed, vcd)

    def read(self, addresses: Sequence[int]) -> list[int]:
        for address in addresses:
            check_registers(address, 1)
        words = c_uint32 * len(addresses)
        values = words()
        self._check(self._library.sim_read(self._system, words(*addresses), values, len(values)))
        return list(values)

    def write(self, address: int, values: Sequence[int]) -> None:
        check_registers(address, len(values))
        words = (c_uint32 * len(values))(*values)
        self._check(self._library.sim_write(self._system, address, words, len(words)))

    def read_memory(self, address: int, into: memoryview) -> None:
        view = np.frombuffer(memory_bytes(self.memory, address, into, writable=True), np.uint8)
        self._check(
            self._library.sim_read_memory(self._system, address, view.ctypes.data, view.size)
        )

    def write_memory(self, address: int, data: bytes | memoryview) -> None:
        view = np.frombuffer(memory_bytes(self.memory, address, data), np.uint8)
        self._check(
            self._library.sim_write_memory(self._system, address, view.ctypes.data, view.size)
        )

    def wait(self) -> None:
        for _ in range(MOMENT_CYCLES // _CALL_CYCLES):
            self._check(self._library.sim_run(self._system, _CALL_CYCLES))
            if self._library.sim_interrupt(self._system):
                return

    def now(self) -> int:
        return self._library.sim_now(self._system)

    def close(self) -> None:
        self._free()

    @property
    def _system(self) -> int:
        if not self._free.alive:
            raise DeviceNotFound(f"{self.uri} is closed")
        return self._handle

    def _check(self, status: int) -> None:
        if status:
            reason = self._library.sim_failure(self._system).decode(errors="replace")
            raise _ERRORS[status](f"{self.uri} stopped at cycle {self.now()}: {reason}")
