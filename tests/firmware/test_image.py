import struct
import sys
from pathlib import Path

import pytest

from tilemac_build import BuildError
from tilemac_fw import build
from tilemac_fw.image import Image

# Offsets in an ELF32 header, and in a program header.
MACHINE, ENTRY, PROGRAM_HEADERS, FLAGS, MEMORY_SIZE = 18, 24, 28, 36, 20


@pytest.fixture
def elf():
    return build.firmware().read_bytes()


def patched(data, offset, value):
    return data[:offset] + struct.pack("<H", value) + data[offset + 2 :]


def test_addresses_lead_to_their_source():
    image = Image(build.firmware())
    assert image.locate(0).endswith("`la sp, __stack_top`")
    assert image.code_limit == 4 * len(image.words)
    assert image.locate(image.code_limit) == f"{image.code_limit:#x}"


def test_without_its_sources_a_file_still_names_the_line(elf, tmp_path):
    (tmp_path / "alone.elf").write_bytes(elf)
    place = Image(tmp_path / "alone.elf").locate(0)
    assert "start.S:" in place and "`" not in place


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda elf: b"", "not an ELF file"),
        (lambda elf: b"int main(void) {}\n" * 9, "not an ELF file"),
        (lambda elf: elf[:40], "damaged"),
        (lambda elf: elf[:4200], "truncated|damaged"),
        (lambda elf: patched(elf, MACHINE, 40), "not an executable for 32-bit RISC-V"),
        (lambda elf: patched(elf, ENTRY, 0x100), "starts at 0x100"),
        (lambda elf: patched(elf, FLAGS, 1), "compressed instructions"),
        (lambda elf: patched(elf, elf[PROGRAM_HEADERS] + MEMORY_SIZE, 0x3000), "outgrows its RAM"),
        (lambda elf: Path(sys.executable).read_bytes(), "not an (executable for|ELF)"),
    ],
)
def test_a_file_that_cannot_run_is_refused(elf, tmp_path, damage, message):
    (tmp_path / "my.elf").write_bytes(damage(elf))
    with pytest.raises(BuildError, match=rf"my\.elf .*({message})"):
        Image(tmp_path / "my.elf")


def test_random_damage_is_refused_or_harmless(elf, tmp_path, rng):
    refused = 0
    for _ in range(150):
        damaged = bytearray(elf)
        # The headers are at the two ends of the file.
        for offset in rng.integers(-800, 200, 6):
            damaged[offset] = rng.integers(256)
        (tmp_path / "my.elf").write_bytes(damaged)
        try:
            assert Image(tmp_path / "my.elf").locate(8).startswith("0x8")
        except BuildError:
            refused += 1
    assert 0 < refused < 150


def test_a_missing_file(tmp_path):
    with pytest.raises(BuildError, match="cannot be read: No such file"):
        Image(tmp_path / "absent.elf")
