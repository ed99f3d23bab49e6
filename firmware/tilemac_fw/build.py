"""Compiling the firmware, once for each state of its sources."""

import shutil
from pathlib import Path

from tilemac_build import cache, tools
from tilemac_spec.header import c_header

SOURCES = Path(__file__).parent / "src"
ELF = "firmware.elf"
_UNITS = (".c", ".S")

_FLAGS = (
    *("-target", "riscv32-freestanding-none"),
    # The default CPU has multiplication and compressed instructions, and this core has neither.
    "-mcpu=generic_rv32+zicsr",
    *("-std=c11", "-O2", "-Wall", "-Wextra", "-fno-sanitize=all", "-fomit-frame-pointer"),
    # A function that the linker dropped would keep its lines, at address 0 among the start-up's.
    "-Wl,--no-gc-sections",
    # zig takes seconds to build its helpers, such as multiplication, and they outgrow the RAM.
    "-rtlib=none",
    # The line table is how the driver names the C line at which a firmware died.
    *("-g", "-gdwarf-4", "-fdebug-compilation-dir=."),
    *("-T", "link.ld", "-o", ELF),
)


def firmware(sources: Path = SOURCES) -> Path:
    """The ELF file built from the C, assembly and `link.ld` in `sources`. They lie beside it."""
    zig, header = tools.zig(), c_header()

    def build(folder: Path) -> None:
        shutil.copytree(sources, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        folder.chmod(0o755)  # copytree gave it the mode of a package that may be read-only.
        (folder / "tilemac.h").write_text(header, encoding="utf-8")
        units = sorted(path.name for path in cache.source_files(folder) if path.suffix in _UNITS)
        zig.run(["cc", *_FLAGS, *units], what="compiling the firmware", cwd=folder)

    key = cache.digest(sources, header, zig.version, *_FLAGS)
    return cache.entry("firmware", key, build, label="the firmware") / ELF
