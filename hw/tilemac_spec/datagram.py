"""The link over UDP: datagrams that carry the bytes which tilemac_spec.link puts on a line.

    datagram    Kind, session, number, CRC-32 of those three, bytes of the line...

A network repeats packets, reorders them and mixes in those of strangers, which a line never does.
So each end numbers its datagrams, and drops any that is of another session or is not newer than
the last one that it took. What is left is a line that only loses or damages bytes, and the link
recovers from that. Its own sequence numbers may then wrap while an old packet is on its way.
"""

import enum
import struct
from typing import NamedTuple

from .link import CRC_BYTES, crc_is_right, with_crc

#: The board's UDP port: "tm" in ASCII.
PORT = 29805
#: The first two bytes of a board's MAC address, locally administered. Its IP address follows.
MAC_PREFIX = 0x0274
#: Numbers wrap. One is newer than another if it is ahead by less than half of this.
NUMBERS = 1 << 32

_FIELDS = struct.Struct("<BII")
HEADER_BYTES = _FIELDS.size + CRC_BYTES
#: The most bytes of the line in a datagram from the host, and in one from the board.
REQUEST_BYTES, REPLY_BYTES = 1400, 1024

#: 100BASE-TX.
WIRE_BYTES_A_SECOND = 12_500_000
#: What the wire carries besides a datagram: preamble, Ethernet, IP and UDP headers, FCS and gap.
WIRE_OVERHEAD = 8 + 14 + 20 + 8 + 4 + 12


class Kind(enum.IntEnum):
    """A datagram's first byte. A board's session is 0 after its reset."""

    #: From the host. If `session` is the board's, `number` becomes its session, and the host's
    #: numbers count from 1. So a claim that comes late or twice does nothing.
    CLAIM = 0xC0
    #: From the host: bytes of requests.
    REQUESTS = 0xC1
    #: The answer to any CLAIM, with the session that the board now has.
    CLAIMED = 0xC2
    #: The answer to REQUESTS of another session, with the board's.
    REFUSED = 0xC3
    #: From the board: bytes of replies. They go to whoever sent the last REQUESTS that it took.
    REPLIES = 0xC4


class Datagram(NamedTuple):
    """A header's fields, and the bytes of the line behind it."""

    kind: int
    session: int
    number: int
    data: bytes = b""

    def pack(self) -> bytes:
        """The payload of a UDP packet."""
        return with_crc(_FIELDS.pack(self.kind, self.session, self.number % NUMBERS)) + self.data

    @classmethod
    def unpack(cls, payload: bytes) -> "Datagram | None":
        """None for a payload that has no sound header."""
        if len(payload) < HEADER_BYTES or not crc_is_right(payload[:HEADER_BYTES]):
            return None
        kind, session, number = _FIELDS.unpack_from(payload)
        return cls(kind, session, number, payload[HEADER_BYTES:])


def is_newer(number: int, last: int) -> bool:
    """Whether a datagram with `number` was sent after one with `last`."""
    return (last - number) % NUMBERS >= NUMBERS // 2
