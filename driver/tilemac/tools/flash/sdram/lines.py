"""Finding a broken line between the FPGA and the SDRAM, with a few hundred bytes from the host."""

from collections.abc import Iterable

from ....errors import DeviceFault
from ....transport import Transport

_ALL = 0xFFFF
#: More wrong bits than this in a byte are no accident of single lines.
_FEW = 3
_SOLDER = "Look for a bad joint or a bridge at the chip's pins."
_NOTHING_WORKS = (
    "it returns nothing like what was written. Suspect its power, CLK, CKE, CS, RAS, CAS and WE, "
    "or one of A2 to A8 and A10, which also carry commands; or try a lower --clock."
)


def check_lines(transport: Transport, column_bits: int) -> None:
    """Raise a DeviceFault that names the line, if one is stuck, open or joined to another."""
    _check_masks(transport)
    _check_data(transport)
    _check_addresses(transport, column_bits)


def data_lines(bits: int) -> list[str]:
    """The lines that carry these bits of a word."""
    return [f"DQ{bit}" for bit in range(16) if bits >> bit & 1]


def _write(transport: Transport, address: int, word: int) -> None:
    transport.write_memory(address, word.to_bytes(2, "little"))


def _read(transport: Transport, address: int) -> int:
    transport.read_memory(address, memoryview(found := bytearray(2)))
    return int.from_bytes(found, "little")


def _read_first(transport: Transport, unlike: int) -> int:
    """The word at 0. An open line keeps its charge, so the last one driven is made `~unlike`."""
    _write(transport, len(transport.memory) - 2, unlike ^ _ALL)
    return _read(transport, 0)


def _check_masks(transport: Transport) -> None:
    """A mask that is stuck low lets each byte that is written into its neighbour too."""
    for lane in range(2):
        followed = 0xFF
        for value in (0x00, 0xFF, 0x5A, 0xA5):
            _write(transport, 0, ~value * 0x0101 & _ALL)
            transport.write_memory(1 - lane, bytes([value]))
            followed &= ~(_read_first(transport, value * 0x0101) >> 8 * lane ^ value)
        if followed.bit_count() > 2 * _FEW:
            raise _bad("mask", [f"DQM{lane}"])


def _check_data(transport: Transport) -> None:
    """Walk a one and a zero along the lines."""
    wrong = 0
    for word in [1 << bit ^ flip for flip in (0, _ALL) for bit in range(16)]:
        _write(transport, 0, word)
        wrong |= _read_first(transport, word) ^ word
    dead = [lane for lane in range(2) if (wrong >> 8 * lane & 0xFF).bit_count() > _FEW]
    if len(dead) == 2:
        raise DeviceFault(_NOTHING_WORKS)
    if dead:
        raise _bad("mask", [f"DQM{dead[0]}"])
    if wrong:
        raise _bad("data", data_lines(wrong))


def _check_addresses(transport: Transport, column_bits: int) -> None:
    """With a bad line, two of address 0 and the powers of two are the same word of the chip."""
    names = [f"A{bit}" for bit in range(column_bits)] + ["BA0", "BA1"]
    names += [f"A{bit}" for bit in range(13)]
    lines = {2 << bit: name for bit, name in enumerate(names) if 2 << bit < len(transport.memory)}
    words = {address: 0xA500 + number for number, address in enumerate([0, *lines])}
    for address, word in words.items():
        _write(transport, address, word)
    owners, bad = {word: address for address, word in words.items()}, set()
    for address, word in words.items():
        if (found := _read(transport, address)) != word:
            bad |= {address, owners.get(found, address)}
    suspects = dict.fromkeys(name for address, name in lines.items() if address in bad)
    if len(suspects) > _FEW or bad == {0}:
        raise DeviceFault(_NOTHING_WORKS)
    if suspects:
        raise _bad("address", suspects)


def _bad(kind: str, names: Iterable[str]) -> DeviceFault:
    *others, last = names
    which = f"lines {', '.join(others)} and {last} are" if others else f"line {last} is"
    return DeviceFault(f"the {kind} {which} bad. {_SOLDER}")
