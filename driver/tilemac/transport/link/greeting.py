"""Getting in step with a board, whatever is on the line, or saying what is there instead."""

import secrets
from typing import NamedTuple

from tilemac_spec import link
from tilemac_spec.link import Op, Verdict
from tilemac_spec.memory import PAGE_BYTES

from .line import Line, Silence

_NONCE_BYTES = 8
_GREETINGS = 24
#: Far more than a board can owe to requests already sent.
_BACKLOG_BYTES = 1 << 16
_LONGEST_REPLY = link.REPLY_OVERHEAD + link.BURST_BYTES


class Greeting(NamedTuple):
    """What a board answers to HELLO or OPEN."""

    opened: bool
    expected: int
    version: int
    memory_bytes: int


class NoGreeting(Exception):
    """What the line did instead, as the rest of a sentence that begins with the device's name."""


def greet(line: Line, op: Op) -> Greeting:
    """Send HELLO or OPEN until the last one sent is answered. After that the line is empty.

    A line keeps bytes in order, so by then the board has dealt with everything sent before, even
    by a process that was killed. A random number in the request tells its answer from older ones.
    """
    heard, judged, silence = bytearray(), 0, Silence(line)
    first = b""
    for _ in range(_GREETINGS):
        nonce = secrets.token_bytes(_NONCE_BYTES)
        # Zeros end a half-sent request, and bring a receiver that is out of step to a start bit.
        request = link.request(0, op, nonce)
        line.send(b"\0\0" + request)
        first = first or request
        while True:
            data, seconds = line.receive()
            heard += data
            if greeting := _answer(heard, nonce):
                return greeting
            again = silence.time_to_try(data, seconds)
            if silence.too_long and _holds_a_reply(heard[judged:]):
                judged, silence = len(heard), Silence(line)
            if silence.too_long or len(heard) > _BACKLOG_BYTES or first in heard:
                raise NoGreeting(_diagnose(heard, first, line, silence))
            if again:
                break
    raise NoGreeting(_diagnose(heard, first, line, silence))


def _answer(heard: bytearray, nonce: bytes) -> Greeting | None:
    start = heard.rfind(nonce) - 2 - link.IDENTITY_BYTES
    reply = heard[start : start + link.REPLY_OVERHEAD + link.IDENTITY_BYTES + len(nonce)]
    if start < 0 or not link.crc_is_right(reply):
        return None
    verdict, expected, version = reply[:3]
    memory_bytes = PAGE_BYTES * int.from_bytes(reply[3 : 2 + link.IDENTITY_BYTES], "little")
    return Greeting(verdict == Verdict.ACCEPTED, expected, version, memory_bytes)


def _holds_a_reply(heard: bytearray) -> bool:
    """Whether a whole reply, to any request, lies near the end."""
    tail, verdicts = heard[-2 * _LONGEST_REPLY :], set(Verdict)
    return any(
        link.crc_is_right(tail[start:stop])
        for start in range(len(tail))
        if tail[start] in verdicts
        for stop in range(start + link.REPLY_OVERHEAD, len(tail) + 1)
    )


def _diagnose(heard: bytearray, request: bytes, line: Line, silence: Silence) -> str:
    if request in heard:
        return (
            "echoes what it is sent, as a loopback or the bring-up bitstream does. "
            "Run `tilemac flash` without --bring-up."
        )
    return line.too_noisy() if _holds_a_reply(heard) else line.no_board(bytes(heard), silence.limit)
