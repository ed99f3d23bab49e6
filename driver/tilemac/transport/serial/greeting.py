"""Getting in step with a board, whatever is on the line, or saying what is there instead."""

import secrets
from typing import NamedTuple

from tilemac_spec import link
from tilemac_spec.link import Op, Verdict
from tilemac_spec.memory import PAGE_BYTES

from .line import Line

#: A board that says nothing for this long is given up on.
SILENCE_SECONDS = 4.0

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


class Silence:
    """Says when a quiet line is worth another try, and when it is dead. Tries grow rarer."""

    def __init__(self, baud: int) -> None:
        # The longest that a sound board is silent: a whole request arrives, and then it WAITs.
        self._natural = (link.WAIT_BITS + 2 * link.BURST_BYTES * link.BITS_PER_BYTE) / baud
        self._pause, self._quiet, self._waited = 0.05, 0.0, 0.0

    def time_to_try(self, data: bytes, seconds: float) -> bool:
        """Count one call of `Line.receive`."""
        self._waited += seconds
        self._quiet = 0 if data else self._quiet + seconds
        if self._quiet < self._natural + self._pause:
            return False
        self._pause, self._quiet = min(2 * self._pause, 0.5), 0
        return True

    @property
    def too_long(self) -> bool:
        """Whether the whole wait has been, with or without stray bytes."""
        return self._waited > self._natural + SILENCE_SECONDS


def greet(line: Line, op: Op) -> Greeting:
    """Send HELLO or OPEN until the last one sent is answered. After that the line is empty.

    A line keeps bytes in order, so by then the board has dealt with everything sent before, even
    by a process that was killed. A random number in the request tells its answer from older ones.
    """
    heard, judged, silence = bytearray(), 0, Silence(line.baud)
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
                judged, silence = len(heard), Silence(line.baud)
            if silence.too_long or len(heard) > _BACKLOG_BYTES or first in heard:
                raise NoGreeting(_diagnose(heard, first, line.baud))
            if again:
                break
    raise NoGreeting(_diagnose(heard, first, line.baud))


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


def too_noisy(baud: int) -> str:
    """The diagnosis for a board that answers, but never properly."""
    return (
        f"is behind a line too noisy to use at {baud} baud. Try another cable, or build the board "
        "for a lower rate."
    )


def _diagnose(heard: bytearray, request: bytes, baud: int) -> str:
    if not heard:
        return (
            f"has been silent for {SILENCE_SECONDS:g} seconds at {baud} baud. Check the port, the "
            "baud rate and the power. A board forgets its bitstream when switched off: "
            "`tilemac flash` loads it."
        )
    if request in heard:
        return (
            "echoes what it is sent, as a loopback or the bring-up bitstream does. "
            "Run `tilemac flash` without --bring-up."
        )
    if _holds_a_reply(heard):
        return too_noisy(baud)
    return (
        f"does not answer like a tilemac at {baud} baud: it sent {bytes(heard[:24])!r}. It is "
        "another device, or the baud rate is wrong (set it with ?baud=), or the line is very noisy."
    )
