"""The serial link between a host and a board: 8 data bits, no parity, one stop bit.

    request    COBS(sequence, Op, operands..., CRC-32)  0
    reply      Verdict, sequence, data..., Outcome, CRC-32

A request holds no zero byte until its end, so a board finds the next one after any damage, with no
timer. The board acts only on a whole request with a right CRC, and only on the next in sequence:
so each takes effect once and in order, however often it is sent. Replies need no framing, since
the host knows the length of each. Numbers are little-endian.
"""

import enum
import zlib
from typing import NamedTuple

#: Rises with any change to this protocol. The form of HELLO and its reply never changes.
LINK_VERSION = 2
DEFAULT_BAUD = 3_000_000
#: A start bit, eight of data and a stop bit.
BITS_PER_BYTE = 10

SEQUENCES = 256
ADDRESS_BYTES = 4
CRC_BYTES = 4
#: The most data that the host moves with one request, which is the most that one can read.
BURST_BYTES = 256
#: The least buffer for requests that wait their turn. One that does not fit is dropped whole.
BUFFER_BYTES = 2048
#: The most bytes of unanswered requests: 27 ms of the line at 3 Mbaud. A board that may carry out
#: a write more slowly than it arrives has a buffer of this size.
WINDOW_BYTES = 8192
#: WAIT gives up after this many bit times.
WAIT_BITS = 4096

#: The CRC of Ethernet and zlib, least significant bit first.
CRC_POLYNOMIAL = 0xEDB8_8320
CRC_START = 0xFFFF_FFFF
#: What the CRC register holds after a message and its right CRC. No run of under four bytes does.
CRC_RESIDUE = 0xDEBB_20E3

_LONGEST_RUN = 254


class Op(enum.IntEnum):
    """What a request asks. HELLO and OPEN are outside the sequence: they are always answered.

    | Op              | Operands           | Data of the reply                                    |
    |-----------------|--------------------|------------------------------------------------------|
    | HELLO           | any bytes          | LINK_VERSION, memory pages (3 bytes), the same bytes |
    | OPEN            | any bytes          | as HELLO; from now on other requests are accepted    |
    | READ_REGISTERS  | addresses          | a word for each                                      |
    | WRITE_REGISTERS | address, words     |                                                      |
    | READ_MEMORY     | address, count - 1 | the bytes                                            |
    | WRITE_MEMORY    | address, bytes     |                                                      |
    | WAIT            |                    | none; it comes with the interrupt or after WAIT_BITS |
    """

    HELLO = 0
    OPEN = 1
    READ_REGISTERS = 2
    WRITE_REGISTERS = 3
    READ_MEMORY = 4
    WRITE_MEMORY = 5
    WAIT = 6


class Verdict(enum.IntEnum):
    """A reply's first byte. The second is the sequence number that the board expected."""

    ACCEPTED = 0xA0
    #: A request with a wrong CRC, or none that the board knows.
    DAMAGED = 0xA1
    OUT_OF_SEQUENCE = 0xA2
    #: No OPEN has come since the board's reset. A HELLO gets its data all the same.
    NOT_OPEN = 0xA3


class Outcome(enum.IntEnum):
    """The byte after a reply's data."""

    DONE = 0
    #: Some address had nothing behind it.
    BAD_ADDRESS = 1


class Window(NamedTuple):
    """What a board with SDRAM found when it swept the phase of the chip's clock. 16 bits each."""

    #: The phases in one cycle. They are counted from where the PLL starts.
    steps: int
    #: The longest run of phases at which data came back right.
    first: int
    width: int
    chosen: int


#: READ_MEMORY finds the Window here.
WINDOW_ADDRESS = 0xFFFF_FF00

#: The bytes of a reply that are not its data.
REPLY_OVERHEAD = 3 + CRC_BYTES
#: The bytes of HELLO's data before those that it echoes.
IDENTITY_BYTES = 4


def with_crc(message: bytes) -> bytes:
    """`message` followed by its CRC."""
    return message + zlib.crc32(message).to_bytes(CRC_BYTES, "little")


def crc_is_right(message: bytes | bytearray) -> bool:
    """Whether `message` ends with the CRC of the rest."""
    return zlib.crc32(message) == CRC_RESIDUE ^ CRC_START


def stuff(message: bytes) -> bytes:
    """Consistent overhead byte stuffing: each run between zeros goes behind its length plus one.

    A run of the greatest length stands for itself alone, with no zero after it.
    """
    stuffed = bytearray()
    for run in message.split(b"\0"):
        while len(run) >= _LONGEST_RUN:
            stuffed += b"\xff" + run[:_LONGEST_RUN]
            run = run[_LONGEST_RUN:]
        stuffed.append(len(run) + 1)
        stuffed += run
    return bytes(stuffed)


def request(sequence: int, op: Op, operands: bytes = b"") -> bytes:
    """A request as it goes on the wire."""
    return stuff(with_crc(bytes([sequence % SEQUENCES, op]) + operands)) + b"\0"
