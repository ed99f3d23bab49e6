"""The `uio:PATH` devices: an accelerator on the bus of a Linux host, such as a Zynq."""

import contextlib
import errno
import mmap
import os
import select
import stat
import struct
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tilemac.errors import DeviceNotFound
from tilemac_spec.config import Config
from tilemac_spec.memory import ADDRESS_BITS, PAGE_BYTES
from tilemac_spec.registers import HOST_ADDRESS_BITS

from .base import Transport
from .bounds import check_registers, memory_bytes
from .provenance import warn_of_other_sources
from .uncached import UncachedMemory
from .uri import Uri

#: The kernel describes each character device in a folder here, named by its two numbers.
CHARACTER_DEVICES = Path("/sys/dev/char")

_REGISTER_BYTES = 1 << HOST_ADDRESS_BITS
_MOMENT_SECONDS = 0.1
_POLL_SECONDS = 0.0002


class _Region(NamedTuple):
    """Physical memory that a device file can map, from `offset`."""

    file: int
    offset: int
    address: int
    size: int


def connect(uri: Uri, config: Config | None) -> "UioTransport":
    """Map the device. Its Config is whatever it was built with."""
    options = uri.read_options(memory=str)
    if not uri.target.strip():
        raise ValueError("name the device, as in uio:/dev/uio0 or uio:/dev/uio0?memory=udmabuf0")
    if sys.platform != "linux":
        raise DeviceNotFound(f"{uri} needs Linux, and this is {sys.platform}")
    with contextlib.ExitStack() as resources:
        transport = UioTransport(uri, options.get("memory", "map1"), resources)
        warn_of_other_sources(transport, "Export the block again, and rebuild the design.")
        transport.resources = resources.pop_all()
    return transport


class UioTransport(Transport):
    """Map 0 is the register port. `memory` names another map, or a device of u-dma-buf's."""

    timeout = 5.0

    def __init__(self, uri: Uri, memory: str, resources: contextlib.ExitStack) -> None:
        self.uri, self.resources = str(uri), resources
        self._closed, self._has_interrupt = False, True
        path = Path("/dev", uri.target.strip())
        self._file = self._take(path)
        registers = _uio_map(self._file, path, 0)
        if registers.size < _REGISTER_BYTES or registers.address % mmap.PAGESIZE:
            raise DeviceNotFound(
                f"map 0 of {path} has {registers.size} bytes at {registers.address:#x}, but a "
                f"tilemac's registers take {_REGISTER_BYTES} from the start of a page"
            )
        if memory.startswith("map") and memory[3:].isdecimal():
            if not int(memory[3:]):
                raise ValueError(f"map0 holds the registers, so {uri} must name another as memory")
            region = _uio_map(self._file, path, int(memory[3:]))
        else:
            region = _dma_buffer(self._take(Path("/dev", memory)), Path("/dev", memory))
        size = region.size - region.size % PAGE_BYTES
        self.memory = range(region.address, region.address + size)
        if region.address % mmap.PAGESIZE or not size or self.memory.stop > 1 << ADDRESS_BITS:
            raise DeviceNotFound(
                f"the memory of {uri} has {region.size} bytes at {region.address:#x}, but it must "
                "be whole pages in the first 4 GiB, which is all that the accelerator can address"
            )
        self._words = _words(self._map(registers._replace(size=_REGISTER_BYTES)))
        resources.callback(self._words.release)
        self._memory = UncachedMemory(self._map(region._replace(size=size)))

    def read(self, addresses: Sequence[int]) -> list[int]:
        self._check_open()
        for address in addresses:
            check_registers(address, 1)
        return [self._words[address // 4] for address in addresses]

    def write(self, address: int, values: Sequence[int]) -> None:
        self._check_open()
        check_registers(address, len(values))
        for index, value in enumerate(values, address // 4):
            self._words[index] = value

    def read_memory(self, address: int, into: memoryview) -> None:
        self._check_open()
        view = memory_bytes(self.memory, address, into, writable=True)
        self._memory.read(address - self.memory.start, view)

    def write_memory(self, address: int, data: bytes | memoryview) -> None:
        self._check_open()
        self._memory.write(address - self.memory.start, memory_bytes(self.memory, address, data))

    def wait(self) -> None:
        self._check_open()
        if not self._has_interrupt:
            time.sleep(_POLL_SECONDS)
            return
        try:
            # The kernel masks the interrupt each time it fires. It is a level, so if it is already
            # high, unmasking it fires it again and none is missed.
            os.write(self._file, struct.pack("I", 1))
            waiting = select.poll()
            waiting.register(self._file, select.POLLIN)
            if waiting.poll(1000 * _MOMENT_SECONDS):
                os.read(self._file, 4)
        except OSError as error:
            # This is how UIO says that the device tree gave it no interrupt, or none it can mask.
            if error.errno not in (errno.EIO, errno.ENOSYS):
                raise DeviceNotFound(f"{self.uri} has gone away: {error.strerror}") from None
            self._has_interrupt = False

    def now(self) -> float:
        return time.monotonic()

    def close(self) -> None:
        self._closed = True
        self.resources.close()

    def _check_open(self) -> None:
        if self._closed:
            raise DeviceNotFound(f"{self.uri} is closed")

    def _take(self, path: Path) -> int:
        """Open a device file for this process alone. O_SYNC makes u-dma-buf map it uncached."""
        import fcntl

        with _explained(path):
            file = os.open(path, os.O_RDWR | os.O_SYNC | os.O_NOCTTY)
            self.resources.callback(os.close, file)
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return file

    def _map(self, region: _Region) -> mmap.mmap:
        try:
            mapped = mmap.mmap(region.file, region.size, offset=region.offset)
        except OSError as error:
            raise DeviceNotFound(
                f"cannot map {region.size} bytes at {region.address:#x} for {self.uri}: "
                f"{error.strerror}"
            ) from None
        return self.resources.enter_context(mapped)


def _words(registers: mmap.mmap) -> memoryview:
    """Indexing this makes one 32-bit access. A slice of the map may split or repeat accesses."""
    return memoryview(registers).cast("I")


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise DeviceNotFound(
            f"there is no {path}. Check the device tree, and load the kernel's driver: `sudo "
            "modprobe uio_pdrv_genirq of_id=generic-uio`, or `sudo modprobe u-dma-buf`."
        ) from None
    except PermissionError:
        raise DeviceNotFound(
            f"you may not open {path}. Run `sudo chown $USER {path}`, or add a udev rule."
        ) from None
    except BlockingIOError:
        raise DeviceNotFound(
            f"{path} is in use. Close the device, or the program, that has it open."
        ) from None
    except OSError as error:
        raise DeviceNotFound(f"cannot open {path}: {error.strerror}") from None


def _attributes(file: int, *names: str) -> list[int] | None:
    """Numbers from the kernel's description of a device, if it has them all."""
    status = os.fstat(file)
    if not stat.S_ISCHR(status.st_mode):
        return None
    folder = CHARACTER_DEVICES / f"{os.major(status.st_rdev)}:{os.minor(status.st_rdev)}"
    try:
        return [int((folder / name).read_text(), 0) for name in names]
    except (OSError, ValueError):
        return None


def _uio_map(file: int, path: Path, index: int) -> _Region:
    if found := _attributes(file, f"maps/map{index}/addr", f"maps/map{index}/size"):
        # UIO takes the offset, in pages, as the number of the map.
        return _Region(file, index * mmap.PAGESIZE, *found)
    if index == 0:
        raise DeviceNotFound(f"{path} is not a UIO device with a map")
    raise DeviceNotFound(
        f"{path} has no map {index} to use as device memory. Add a range to its `reg` in the "
        "device tree, or name a buffer of u-dma-buf's, as in ?memory=udmabuf0."
    )


def _dma_buffer(file: int, path: Path) -> _Region:
    if found := _attributes(file, "phys_addr", "size"):
        return _Region(file, 0, *found)
    raise DeviceNotFound(f"{path} is not a buffer of u-dma-buf's")
