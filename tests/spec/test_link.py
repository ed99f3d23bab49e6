import zlib

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tilemac_spec import link


def unstuff(stuffed):
    message = b""
    while stuffed:
        code = stuffed[0]
        message, stuffed = message + stuffed[1:code], stuffed[code:]
        message += b"\0" * (code < 255 and bool(stuffed))
    return message


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.binary(max_size=600))
@example(b"x" * 254)
@example(b"x" * 254 + b"\0")
@example(b"x" * 508 + b"\0y")
@example(bytes(300))
def test_stuffing_leaves_no_zero_and_loses_nothing(message):
    stuffed = link.stuff(message)
    assert 0 not in stuffed
    assert unstuff(stuffed) == message
    assert len(stuffed) <= len(message) + 1 + len(message) // 254


def test_a_request_on_the_wire():
    message = bytes([1, link.Op.READ_REGISTERS, 0x10, 0, 0])
    crc = zlib.crc32(message).to_bytes(4, "little")
    assert link.request(257, link.Op.READ_REGISTERS, message[2:]) == b"\4\1\2\x10\1\5" + crc + b"\0"


def test_the_crc_is_the_standard_one():
    assert link.with_crc(b"123456789")[-4:] == (0xCBF43926).to_bytes(4, "little")
    assert link.crc_is_right(link.with_crc(b"123456789"))
    assert not link.crc_is_right(b"023456789" + link.with_crc(b"123456789")[-4:])


@pytest.mark.parametrize("length", range(link.CRC_BYTES))
def test_no_frame_shorter_than_a_crc_passes_for_right(length):
    """The board drops four bytes from a right frame without counting them."""
    state = link.CRC_RESIDUE
    for _ in range(8 * length):
        state = (state ^ link.CRC_POLYNOMIAL) << 1 | 1 if state >> 31 else state << 1
    # Run backwards, the register must differ from its start only where the bytes went in.
    assert (state ^ link.CRC_START) >> 8 * length
