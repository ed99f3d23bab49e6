"""Registers, memory and the interrupt, as requests on a board's link."""

import contextlib
import struct
from collections.abc import Iterator, Sequence

from tilemac.errors import TilemacError
from tilemac_build import progress
from tilemac_spec.link import ADDRESS_BYTES, BURST_BYTES, WINDOW_BYTES, Op

from ..base import Transport
from ..bounds import check_registers, memory_bytes
from ..provenance import warn_of_other_sources
from .channel import Channel, Request
from .line import Line

_BURST_WORDS = BURST_BYTES // 4


class LinkTransport(Transport):
    """Only reads wait for the board, so writes, a wait and a read share one round trip."""

    # A poll lets the board run for WAIT_BITS, which is at least 16,000 of its cycles. So this is
    # the board's own time, however slowly a virtual one is simulated.
    tick = "polls"
    timeout = 100
    remote = True

    def __init__(self, line: Line, uri: str) -> None:
        self.uri, self.baud = uri, line.baud
        self.channel = Channel(line, uri)
        self.memory = range(self.channel.memory_bytes)
        self._polls = 0

    def read(self, addresses: Sequence[int]) -> list[int]:
        for address in addresses:
            check_registers(address, 1)
        requests = []
        for start in range(0, len(addresses), _BURST_WORDS):
            part = addresses[start : start + _BURST_WORDS]
            requests.append(Request(Op.READ_REGISTERS, b"".join(map(_at, part)), 4 * len(part)))
        self.channel.post(requests)
        self.channel.finish()
        return list(struct.unpack(f"<{len(addresses)}I", b"".join(r.data for r in requests)))

    def write(self, address: int, values: Sequence[int]) -> None:
        check_registers(address, len(values))
        self._write(Op.WRITE_REGISTERS, address, struct.pack(f"<{len(values)}I", *values))

    def read_memory(self, address: int, into: memoryview) -> None:
        target = memory_bytes(self.memory, address, into, writable=True)
        requests = []

        def read(start: int) -> Request:
            count = min(BURST_BYTES, len(target) - start)
            operands = _at(address + start) + bytes([count - 1])
            requests.append(Request(Op.READ_MEMORY, operands, count))
            return requests[-1]

        self.channel.post(map(read, self._bursts(len(target), "from")))
        self.channel.finish()
        target[:] = b"".join(request.data for request in requests)

    def write_memory(self, address: int, data: bytes | memoryview) -> None:
        self._write(Op.WRITE_MEMORY, address, memory_bytes(self.memory, address, data))

    def wait(self) -> None:
        self._polls += 1
        self.channel.post([Request(Op.WAIT)])

    def now(self) -> int:
        return self._polls

    def close(self) -> None:
        try:
            with contextlib.suppress(TilemacError):
                self.channel.finish()
        finally:
            self.channel.close()

    def _write(self, op: Op, address: int, data: bytes | memoryview) -> None:
        self.channel.post(
            Request(op, _at(address + start) + data[start : start + BURST_BYTES])
            for start in self._bursts(len(data), "to")
        )

    def _bursts(self, nbytes: int, direction: str) -> Iterator[int]:
        """The offset of each burst. A transfer that has to wait for the line shows its progress."""
        starts = range(0, nbytes, BURST_BYTES)
        if nbytes <= WINDOW_BYTES:
            yield from starts
            return
        with progress.task(f"Copying {nbytes:,} bytes {direction} {self.uri}", nbytes) as task:
            for start in starts:
                yield start
                task.advance(BURST_BYTES)


def open_board(line: Line, uri: str) -> LinkTransport:
    """Greet the board on a line, which is closed if that fails."""
    try:
        transport = LinkTransport(line, uri)
        warn_of_other_sources(transport, "Run `tilemac flash` to bring it up to date.")
    except BaseException:
        line.close()
        raise
    return transport


def _at(address: int) -> bytes:
    return int(address).to_bytes(ADDRESS_BYTES, "little")
