"""A firmware's ELF file: the words to load, and the line of C behind each address."""

import functools
import io
import itertools
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import DWARFError, ELFError
from elftools.construct import ConstructError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from tilemac_build import BuildError
from tilemac_spec.mailbox import MAILBOX_START

#: What pyelftools raises for a damaged file.
_DAMAGE = (ELFError, DWARFError, ConstructError, AssertionError, OverflowError, ValueError)
_COMPRESSED_INSTRUCTIONS = 0x1
_STACK_POINTER = 2


class Line(NamedTuple):
    """The instructions that one line of source became."""

    addresses: range
    file: str
    number: int


class Image:
    """An RV32I program that starts at address 0 and ends below the mailbox."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._elf = ELFFile(io.BytesIO(path.read_bytes()))
            self._check_target()
            contents = self._contents()
            writable = [
                section["sh_addr"]
                for section in self._elf.iter_sections()
                if section["sh_flags"] & SH_FLAGS.SHF_WRITE and section["sh_size"]
            ]
        except OSError as error:
            raise self._refusal(f"cannot be read: {error.strerror}") from None
        except _DAMAGE as error:
            raise self._refusal(f"is not an ELF file, or is damaged ({error})") from None
        #: The RAM's contents from address 0.
        self.words = [word for (word,) in struct.iter_unpack("<I", contents)]
        #: Everything below this address is code or constants.
        self.code_limit: int = min([len(contents), *writable])

    def locate(self, address: int) -> str:
        """An instruction's address in words, with as much as the file knows of its source."""
        line = next((line for line in self.lines if address in line.addresses), None)
        if line is None:
            return f"{address:#x}"
        place = f"{Path(line.file).name}:{line.number}"
        try:
            source = (self.path.parent / line.file).read_text(encoding="utf-8", errors="replace")
            return f"{address:#x}, {place}, `{source.splitlines()[line.number - 1].strip()}`"
        except (OSError, IndexError):
            return f"{address:#x}, {place}"

    def is_below_stack(self, address: int) -> bool:
        """Whether a stack that grew too far could be here: in the code, or even below 0."""
        return address < self.code_limit or address >= 0xFFFF_0000

    def uses_stack_pointer(self, address: int) -> bool:
        """Whether the load or store at this address takes its own address from `sp`."""
        index = address // 4
        return index < len(self.words) and self.words[index] >> 15 & 0x1F == _STACK_POINTER

    @functools.cached_property
    def lines(self) -> list[Line]:
        """The line table, which is empty for a file built without `-g`."""
        try:
            return list(self._read_lines()) if self._elf.has_dwarf_info() else []
        except (*_DAMAGE, LookupError):
            return []

    def _read_lines(self) -> Iterator[Line]:
        dwarf = self._elf.get_dwarf_info()
        for program in filter(None, map(dwarf.line_program_for_CU, dwarf.iter_CUs())):
            first_file = 0 if program["version"] >= 5 else 1
            rows = [entry.state for entry in program.get_entries() if entry.state]
            file, number = "", 0
            for row, following in itertools.pairwise(rows):
                # Line 0 marks code that several lines share; the line before is the best guess.
                if row.line:
                    name = program["file_entry"][row.file - first_file].name
                    file, number = name.decode(errors="replace"), row.line
                if number and not row.end_sequence:
                    yield Line(range(row.address, following.address), file, number)

    def _check_target(self) -> None:
        elf = self._elf
        if elf["e_machine"] != "EM_RISCV" or elf.elfclass != 32 or elf["e_type"] != "ET_EXEC":
            raise self._refusal("is not an executable for 32-bit RISC-V")
        if elf["e_flags"] & _COMPRESSED_INSTRUCTIONS:
            raise self._refusal("has compressed instructions, and the core runs only RV32I")
        if elf["e_entry"]:
            raise self._refusal(f"starts at {elf['e_entry']:#x}, and the core starts at 0")

    def _contents(self) -> bytes:
        contents = bytearray()
        for segment in self._elf.iter_segments("PT_LOAD"):
            start, size = segment["p_paddr"], segment["p_filesz"]
            end = max(start + size if size else 0, segment["p_vaddr"] + segment["p_memsz"])
            if end > MAILBOX_START:
                raise self._refusal(
                    f"outgrows its RAM: it reaches {end:#x}, and the mailbox is at "
                    f"{MAILBOX_START:#x}"
                )
            if len(data := segment.data()) != size:
                raise self._refusal("is truncated")
            if size:
                contents = contents.ljust(start + size, b"\0")
                contents[start : start + size] = data
        if not contents:
            raise self._refusal("has no code")
        return bytes(contents) + bytes(-len(contents) % 4)

    def _refusal(self, reason: str) -> BuildError:
        return BuildError(f"the firmware {self.path} {reason}")
