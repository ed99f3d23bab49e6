"""Requests that each take effect once and in order, over a line that can damage any byte.

Many are in flight at a time, since a USB adapter can take 16 ms to turn round. After any surprise
the host greets the board, learns how far it got, and sends the rest again.
"""

import copy
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from tilemac.errors import (
    DeviceFault,
    DeviceNotFound,
    DeviceTimeout,
    FirmwareMismatch,
    TilemacError,
)
from tilemac_spec import link
from tilemac_spec.link import WINDOW_BYTES, Op, Outcome, Verdict

from .greeting import NoGreeting, greet
from .line import Line, Silence

#: Damage this many times in a row, with no request getting through, is a line too bad to use.
_ATTEMPTS = 16
#: A request's bytes besides its operands, at most.
_REQUEST_OVERHEAD = 2 + link.CRC_BYTES + 3


@dataclass(slots=True, eq=False)
class Request:
    """One request. `data` is its reply's, once that has come."""

    op: Op
    operands: bytes = b""
    data_bytes: int = 0
    data: bytes = b""
    #: Its place in the sequence, which never wraps here; None until it is sent.
    number: int | None = None
    #: The bytes of requests sent before it, once it is sent.
    offset: int = 0

    @property
    def holds_up(self) -> bool:
        """Whether those behind it have to queue in even a board whose memory never stalls."""
        return bool(self.data_bytes) or self.op == Op.WAIT

    @property
    def stored_bytes(self) -> int:
        """What it takes of the board's buffer, at most."""
        return len(self.operands) + _REQUEST_OVERHEAD

    @property
    def line_bytes(self) -> int:
        """What it puts on the line, in whichever direction is the busier."""
        return max(self.stored_bytes, self.data_bytes + link.REPLY_OVERHEAD)


class Channel:
    """An open link to one board. A read whose reply is lost is made again, with all after it."""

    def __init__(self, line: Line, uri: str) -> None:
        self._line, self._uri = line, uri
        try:
            greeting = greet(line, Op.OPEN)
        except NoGreeting as instead:
            raise DeviceNotFound(f"{uri} {instead}") from None
        if greeting.version != link.LINK_VERSION:
            raise FirmwareMismatch(
                f"the bitstream in {uri} has link version {greeting.version}, and this driver "
                f"needs {link.LINK_VERSION}. Run `tilemac flash` to bring it up to date."
            )
        self.memory_bytes = greeting.memory_bytes
        #: How often the host has had to get back in step.
        self.recoveries = 0
        self._next = greeting.expected
        #: Unanswered requests, oldest first. The first `_sent` of them are on their way.
        self._pending: deque[Request] = deque()
        self._sent = 0
        #: Of those on their way: their `line_bytes`, and the ones that hold others up.
        self._on_line = 0
        self._holding_up: deque[Request] = deque()
        self._offset = 0
        self._received = bytearray()
        #: Bytes in flight. Damage halves this, and success restores it.
        self._window = WINDOW_BYTES
        self._failures = 0
        #: False inside a call, so that the next one knows if Ctrl-C cut this one short.
        self._in_step = True
        self._ended: TilemacError | None = None

    def post(self, requests: Iterable[Request]) -> None:
        """Send requests. This waits only until there is room for them."""
        for request in requests:
            self._run(request)
        self._run(None, flush=True)

    def finish(self) -> None:
        """Wait for every reply."""
        self._run(None)

    def close(self) -> None:
        """Let go of the line, without waiting."""
        self._ended = self._ended or DeviceNotFound(f"{self._uri} is closed")
        self._line.close()

    def _run(self, request: Request | None, *, flush: bool = False) -> None:
        if self._ended:
            raise copy.copy(self._ended)
        in_step, self._in_step = self._in_step, False
        if request:
            self._pending.append(request)
        try:
            if not in_step:
                self._recover()
            while len(self._pending) > (self._sent if request or flush else 0):
                if self._sent < len(self._pending) and self._has_room():
                    self._send_next()
                elif not self._take_reply():
                    self._recover()
            if flush:
                self._line.flush()
        except TilemacError as error:
            # Writes already posted may be lost, so nothing later could be trusted.
            self._ended = copy.copy(error)
            raise
        self._in_step = True

    def _has_room(self) -> bool:
        """Whether the next request fits the window, and is sure to fit the board's buffer."""
        request = self._pending[self._sent]
        # A board that writes more slowly than the line has room for the whole window. In any other,
        # only what is behind a read or a WAIT queues.
        queued = self._offset - self._holding_up[0].offset if self._holding_up else 0
        fits = self._on_line + request.line_bytes <= self._window
        fits &= queued + request.stored_bytes <= link.BUFFER_BYTES - link.BURST_BYTES
        return not self._sent or (fits and self._sent < link.SEQUENCES // 2)

    def _send_next(self) -> None:
        request = self._pending[self._sent]
        request.number = number = self._next
        self._next += 1
        self._sent += 1
        request.offset = self._offset
        self._offset += request.stored_bytes
        self._on_line += request.line_bytes
        if request.holds_up:
            self._holding_up.append(request)
        self._line.send(link.request(number, request.op, request.operands))

    def _take_reply(self) -> bool:
        """Wait for the oldest request's reply. False if something else came, or nothing."""
        request, received = self._pending[0], self._received
        assert request.number is not None
        head = bytes([Verdict.ACCEPTED, request.number % link.SEQUENCES])
        length = link.REPLY_OVERHEAD + request.data_bytes
        silence = Silence(self._line)
        while len(received) < length:
            if not head.startswith(received[:2]):
                return False
            data, seconds = self._line.receive()
            received += data
            if silence.time_to_try(data, seconds):
                self._nudge()
            if silence.too_long:
                raise DeviceTimeout(
                    f"{self._uri} has fallen silent, so the board was switched off, reprogrammed "
                    "or is held in reset, and its device arrays are lost. Open it again."
                )
        reply = bytes(received[:length])
        if not reply.startswith(head) or not link.crc_is_right(reply):
            return False
        if reply[-link.CRC_BYTES - 1] != Outcome.DONE:
            address = int.from_bytes(request.operands[: link.ADDRESS_BYTES], "little")
            raise DeviceFault(
                f"{self._uri} refused {request.op.name} from {address:#x}: nothing is there",
                address=address,
            )
        request.data = reply[2 : 2 + request.data_bytes]
        del received[:length]
        self._pending.popleft()
        self._sent -= 1
        self._on_line -= request.line_bytes
        if request.holds_up:
            self._holding_up.popleft()
        self._failures = 0
        self._window = min(self._window + request.line_bytes, WINDOW_BYTES)
        return True

    def _nudge(self) -> None:
        """Ask for nothing. The answer shows a lost byte, and a slow board loses no work."""
        self._pending.insert(self._sent, Request(Op.READ_REGISTERS))
        self._send_next()

    def _recover(self) -> None:
        self.recoveries += 1
        self._failures += 1
        self._window //= 2
        try:
            if self._failures > _ATTEMPTS:
                raise NoGreeting(self._line.too_noisy())
            greeting = greet(self._line, Op.HELLO)
        except NoGreeting as instead:
            raise DeviceTimeout(f"{self._uri} {instead}") from None
        if not greeting.opened:
            raise DeviceNotFound(
                f"{self._uri} was reset or reprogrammed, or opened by another process over its "
                "other link, and its device arrays are lost. Open it again."
            )
        reached = self._next - (self._next - greeting.expected) % link.SEQUENCES
        left = deque(
            request
            for request in self._pending
            if request.data_bytes or request.number is None or request.number >= reached
        )
        if any(r.operands and not r.data_bytes for r in self._pending if r not in left):
            self._failures = 0
        self._pending = left
        for request in left:
            request.number = None
        self._next, self._sent, self._on_line = reached, 0, 0
        self._holding_up.clear()
        self._received.clear()
