"""How long work on `sim?board=` would take through each of the board's links. It is a model.

That device copies in no time. So each call that the driver makes of it is noted, with the cycles
that the board then works, and the calls are priced as the requests of tilemac_spec.link. The host's
own time is left out.
"""

import contextlib
import enum
import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from tilemac_spec import datagram, link

from ..runtime import opening
from ..transport import Transport

if TYPE_CHECKING:
    from tilemac_hw.boards import Board

#: An FTDI adapter's delay on Linux, where tilemac can lower it, and by default.
ADAPTER_LATENCIES = (0.001, 0.016)
#: A round trip through a host's network stack and one switch.
ETHERNET_LATENCY = 0.0002
#: A request's sequence number, operation, CRC, first stuffing byte and closing zero.
_REQUEST_OVERHEAD = 4 + link.CRC_BYTES


class Kind(enum.Enum):
    """What a call does. Its amount is bytes, or for WORK the board's cycles."""

    WRITE = enum.auto()
    READ_REGISTERS = enum.auto()
    READ_MEMORY = enum.auto()
    WORK = enum.auto()


Calls = list[tuple[Kind, int]]


class LinkModel(NamedTuple):
    """One link of one board."""

    name: str
    bytes_a_second: float
    #: Of a round trip, besides the time of its bytes.
    latency: float
    #: What the wire carries besides the line's bytes, for each packet of up to so many of them.
    packet_overhead: int = 0
    packet_bytes: int = datagram.REQUEST_BYTES

    def seconds(self, nbytes: int) -> float:
        """For bytes that follow each other. Only a window of them is on its way at a time."""
        wire = nbytes + self.packet_overhead * -(-nbytes // self.packet_bytes)
        return max(wire / self.bytes_a_second, nbytes // link.WINDOW_BYTES * self.latency)


def serial_link(baud: int, latency: float) -> LinkModel:
    """A UART behind an adapter that holds the board's bytes back for `latency` seconds."""
    return LinkModel(f"serial, {1000 * latency:g} ms", baud / link.BITS_PER_BYTE, latency)


def ethernet_link(latency: float = ETHERNET_LATENCY) -> LinkModel:
    """UDP over 100BASE-TX."""
    overhead = datagram.WIRE_OVERHEAD + datagram.HEADER_BYTES
    whole_bursts = datagram.REQUEST_BYTES // _bursts(link.BURST_BYTES) * _bursts(link.BURST_BYTES)
    return LinkModel("Ethernet", datagram.WIRE_BYTES_A_SECOND, latency, overhead, whole_bursts)


def links_of(board: "Board") -> list[LinkModel]:
    """Its UART at each adapter latency, and its Ethernet if it has that."""
    serial = [serial_link(board.baud, latency) for latency in ADAPTER_LATENCIES]
    return serial + [ethernet_link()] * (board.ethernet is not None)


def _bursts(nbytes: int, overhead: int = _REQUEST_OVERHEAD + link.ADDRESS_BYTES) -> int:
    """The line's bytes for data that goes in bursts: by default, in requests to write it."""
    return nbytes + overhead * -(-nbytes // link.BURST_BYTES)


def seconds(calls: Calls, model: LinkModel, board: "Board") -> float:
    """From the first call until the last answer has reached the host."""
    clock = 1e6 * board.clock_mhz
    longest_wait = link.WAIT_BITS * board.divisor / clock
    # The host's time, when all that it has sent has arrived, and when the board's work ends.
    now = sent = 0.0
    done: float | None = None
    for kind, amount in calls:
        sent = max(sent, now)
        if kind is Kind.WRITE:
            sent += model.seconds(_bursts(amount))
        elif kind is Kind.WORK:
            done = sent + amount / clock
        else:
            asking = link.ADDRESS_BYTES * (amount // 4 if kind is Kind.READ_REGISTERS else 1)
            asking_seconds = model.seconds(_REQUEST_OVERHEAD + asking)
            answering = model.seconds(_bursts(amount, link.REPLY_OVERHEAD)) + model.latency
            if model.packet_overhead:
                # The board holds each packet until it is whole.
                answering += model.seconds(min(amount, datagram.REPLY_BYTES))
            # Each poll is a WAIT and then the read, until the read finds the work done.
            while done is not None:
                waiting = sent + model.seconds(_REQUEST_OVERHEAD)
                read_at = max(waiting + asking_seconds, min(done, waiting + longest_wait))
                sent = now = read_at + model.seconds(link.REPLY_OVERHEAD) + answering
                if read_at >= done:
                    break
            else:
                now = sent + asking_seconds + answering
            done = None
    return now


class CallLog:
    """Comes between the driver and a simulated board. On any other device, `board` stays None."""

    def __init__(self) -> None:
        self.board: Board | None = None
        self._calls: Calls = []
        self._began = 0.0

    def opening(self) -> contextlib.AbstractContextManager[None]:
        """A block in which the device is to be opened."""
        return opening.redirected(functools.partial(opening.open_through, self._wrap), None, None)

    @contextlib.contextmanager
    def noting(self) -> Iterator[Calls]:
        """A list that gets the calls of the block."""
        calls: Calls = []
        self._calls = calls
        try:
            yield calls
        finally:
            self._calls = []

    def times(self, calls: Calls) -> dict[str, float]:
        """The seconds of these calls, by the name of each link."""
        assert self.board is not None
        return {model.name: seconds(calls, model, self.board) for model in links_of(self.board)}

    def _wrap(self, transport: Transport) -> Transport:
        self._transport, self.board = transport, getattr(transport, "board", None)
        return cast(Transport, self) if self.board else transport

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def read(self, addresses: Sequence[int]) -> list[int]:
        """Note a call, and pass it on, as the other methods of a transport here do."""
        self._calls.append((Kind.READ_REGISTERS, 4 * len(addresses)))
        return self._transport.read(addresses)

    def write(self, address: int, values: Sequence[int]) -> None:
        """As `read`."""
        self._calls.append((Kind.WRITE, 4 * len(values)))
        self._transport.write(address, values)

    def read_memory(self, address: int, into: memoryview) -> None:
        """As `read`."""
        self._calls.append((Kind.READ_MEMORY, into.nbytes))
        self._transport.read_memory(address, into)

    def write_memory(self, address: int, data: bytes | memoryview) -> None:
        """As `read`."""
        self._calls.append((Kind.WRITE, memoryview(data).nbytes))
        self._transport.write_memory(address, data)

    def wait(self) -> None:
        """A poll that found nothing new is the simulator's own, so the waits around it join."""
        if [kind for kind, _ in self._calls[-2:]] == [Kind.WORK, Kind.READ_REGISTERS]:
            del self._calls[-2:]
        else:
            self._began = self._transport.now()
        self._transport.wait()
        self._calls.append((Kind.WORK, int(self._transport.now() - self._began)))
