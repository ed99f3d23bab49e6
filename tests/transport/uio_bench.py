"""A UIO device with no kernel driver: the RTL in another process, behind files that both map.

Every word and byte goes through a real mmap. A file cannot tell the simulator of an access as a bus
would, so each access to a register comes with a message on a socket. A pseudo-terminal is the
device file, since it too is a character device that can be locked, written, polled and read.
"""

import contextlib
import mmap
import os
import select
import socket
import struct
import subprocess
import sys
import tempfile
import tty
import types
from pathlib import Path
from unittest import mock

import numpy as np

from tilemac.transport import connect, uio
from tilemac_build import process
from tilemac_spec.config import PRESETS
from tilemac_spec.registers import HOST, MAX_CONTEXTS

REGISTER_BYTES = 1 << 16
MEMORY = range(0x1800_0000, 0x1810_0000)
_STROBE = struct.Struct("cI")
_DOORBELLS = {HOST["doorbell"].of(context) for context in range(MAX_CONTEXTS)}
#: How long the clock runs for one unmasking of the interrupt, and for one poll of the status.
_WAITS, _POLL_CYCLES = 8, 200


class Strobed:
    """The mapped registers, with a message to the simulator before a load and after a store."""

    def __init__(self, words, bus):
        self._words, self._bus, self.release = words, bus, words.release

    def __getitem__(self, index):
        self._strobe(b"r", index)
        return self._words[index]

    def __setitem__(self, index, value):
        self._words[index] = value
        self._strobe(b"w", index)

    def _strobe(self, kind, index):
        self._bus.send(_STROBE.pack(kind, index))
        assert self._bus.recv(1), "the simulator has ended"


class Kernel(contextlib.ExitStack):
    """Device files, their attributes, and what mapping them maps."""

    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._backing = {}
        mapper = types.SimpleNamespace(mmap=self._mmap, PAGESIZE=mmap.PAGESIZE)
        self.enter_context(mock.patch.multiple(uio, CHARACTER_DEVICES=self.folder, mmap=mapper))

    def device(self, attributes, maps):
        """A new device's path, and the end of it that the kernel would hold."""
        far, near = os.openpty()
        tty.setraw(near)
        for file in (far, near):
            self.callback(os.close, file)
        number = os.fstat(near).st_rdev
        for name, text in attributes.items():
            path = self.folder / f"{os.major(number)}:{os.minor(number)}" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text + "\n")
        for index, name in enumerate(maps):
            self._backing[number, index * mmap.PAGESIZE] = self.folder / name
        return os.ttyname(near), far

    def _mmap(self, file, size, offset):
        with self._backing[os.fstat(file).st_rdev, offset].open("r+b") as backing:
            return mmap.mmap(backing.fileno(), size)


def uio_attributes(*regions):
    return {
        f"maps/map{index}/{name}": f"{value:#018x}"
        for index, region in enumerate(regions)
        for name, value in [("addr", region.start), ("size", len(region))]
    }


@contextlib.contextmanager
def served(dma_buffer=False):
    """The URI of a `tiny` accelerator, whose memory is its second map or a buffer of u-dma-buf."""
    registers = range(0x4000_0000, 0x4000_0000 + REGISTER_BYTES)
    with Kernel() as kernel:
        for name, region in [("registers", registers), ("memory", MEMORY)]:
            (kernel.folder / name).write_bytes(bytes(len(region)))
        if dma_buffer:
            path, interrupts = kernel.device(uio_attributes(registers), ["registers"])
            attributes = {"phys_addr": f"{MEMORY.start:#018x}", "size": str(len(MEMORY))}
            path += "?memory=" + kernel.device(attributes, ["memory"])[0]
        else:
            attributes = uio_attributes(registers, MEMORY)
            path, interrupts = kernel.device(attributes, ["registers", "memory"])

        bus, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        files = [far.fileno(), interrupts]
        with far:
            command = process.python(__name__, kernel.folder, *map(str, files))
            simulator = subprocess.Popen(command, pass_fds=files)
        kernel.callback(simulator.wait, timeout=60)
        kernel.enter_context(bus).settimeout(process.TIMEOUT_SECONDS)
        words = uio._words
        kernel.enter_context(mock.patch.object(uio, "_words", lambda m: Strobed(words(m), bus)))
        yield f"uio:{path}"


class SharedMemory:
    """Keeps the mapped file and the simulator's own memory alike, each change going one way."""

    def __init__(self, path, rtl):
        self._mapped, self._rtl = np.memmap(path, np.uint8, "r+"), rtl
        self._agreed = np.array(self._mapped)

    def agree(self):
        inside = np.empty_like(self._agreed)
        self._rtl.read_memory(MEMORY.start, inside.data)
        from_device = np.flatnonzero(inside != self._agreed)
        from_host = np.flatnonzero(self._mapped != self._agreed)
        self._mapped[from_device] = inside[from_device]
        self._agreed[:] = self._mapped
        if len(from_host):
            changed = self._agreed[from_host[0] : from_host[-1] + 1]
            self._rtl.write_memory(MEMORY.start + int(from_host[0]), changed.data)


def simulate(folder, bus, interrupts):
    rtl = connect("sim", PRESETS["tiny"])
    words = np.memmap(folder / "registers", np.uint32, "r+")
    memory, waits = SharedMemory(folder / "memory", rtl), 0
    while True:
        ready = select.select([bus, interrupts], [], [], 0 if waits else 1)[0]
        if interrupts in ready:
            assert os.read(interrupts, 4) == struct.pack("I", 1)
            waits = _WAITS
        elif bus in ready:
            if not (message := bus.recv(_STROBE.size)):
                return
            kind, index = _STROBE.unpack(message)
            if kind == b"w":
                if 4 * index in _DOORBELLS:
                    memory.agree()
                rtl.write(4 * index, [int(words[index])])
            else:
                [words[index]] = rtl.read([4 * index])
                if 4 * index == HOST["status"].address:
                    memory.agree()
                    rtl._library.sim_run(rtl._system, _POLL_CYCLES)
            bus.send(b".")
        elif waits:
            rtl.wait()
            waits -= 1
            if rtl._library.sim_interrupt(rtl._system):
                os.write(interrupts, struct.pack("I", 1))
                waits = 0


if __name__ == "__main__":
    simulate(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])), int(sys.argv[3]))
