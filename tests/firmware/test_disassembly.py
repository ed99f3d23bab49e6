"""The disassembler against an independent assembler: LLVM's, inside zig."""

import struct

import pytest
from elftools.elf.elffile import ELFFile

from tilemac_build import tools
from tilemac_fw.build import firmware
from tilemac_fw.disassembly import disassemble
from tilemac_fw.image import Image

OPCODES = (0x37, 0x17, 0x6F, 0x67, 0x63, 0x03, 0x23, 0x13, 0x33, 0x73)


def relative(text):
    """An instruction at address 0, with its target as the assembler wants it."""
    if text.split()[0] in ("j", "jal") or text.startswith("b"):
        start, _, target = text.rpartition(" ")
        return f"{start} . + ({(int(target, 16) ^ 2**31) - 2**31})"
    return text


def test_random_instructions_assemble_back_to_their_words(rng, tmp_path):
    words = rng.integers(0, 2**25, 4000) << 7 | rng.choice(OPCODES, 4000)
    words[::2] &= 0x41FF_FFFF  # Most operations on registers need their top bits clear.
    texts = {word: disassemble(word, 0) for word in words.tolist()}
    texts = {word: text for word, text in texts.items() if not text.startswith(".word")}
    assert len({text.split()[0] for text in texts.values()}) >= 45
    lines = [".option norelax", *map(relative, texts.values()), ""]
    (tmp_path / "words.s").write_text("\n".join(lines))
    target = ["-target", "riscv32-freestanding-none", "-mcpu=generic_rv32+zicsr"]
    tools.zig().run(["cc", *target, "-c", "words.s", "-o", "words.o"], what="as", cwd=tmp_path)
    with (tmp_path / "words.o").open("rb") as file:
        code = ELFFile(file).get_section_by_name(".text").data()
    assert [word for (word,) in struct.iter_unpack("<I", code)] == list(texts)


@pytest.mark.parametrize(
    ("word", "text"),
    [
        (0x00008067, "ret"),
        (0xFFF00513, "li a0, -1"),
        (0xFE050EE3, "beqz a0, 0xfc"),
        (0x30529073, "csrw mtvec, t0"),
        (0x00000000, ".word 0x00000000"),
        (0x02B50533, ".word 0x02b50533"),  # mul, which RV32I lacks
    ],
)
def test_short_forms_and_strangers(word, text):
    assert disassemble(word, 0x100) == text


def test_every_instruction_of_the_firmware_has_a_name():
    image = Image(firmware())
    addresses = [address for line in image.lines for address in line.addresses[::4]]
    assert len(addresses) > 100
    assert [at for at in addresses if ".word" in disassemble(image.words[at // 4], at)] == []
