"""Compiling a simulator's C++ with zig, which needs neither make nor a system compiler."""

import dataclasses
import platform
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tilemac_build import tools

#: The C++ that puts each simulator behind `class Design`.
DESIGN = Path(__file__).parent / "design"
LIBRARY = {"win32": "simulator.dll", "darwin": "simulator.dylib"}.get(sys.platform, "simulator.so")
#: The clock in a waveform runs at 100 MHz.
HALF_PERIOD_NS = 5

#: Yosys commands that make one module of the design, and leave all its named signals.
FLATTEN = ["hierarchy -auto-top", "delete t:$print t:$check", "proc -noopt", "flatten"]
#: These go on to drop the wires that only pack and unpack ports, and to find each register's
#: enable, so that a simulator skips the register and the logic before it while that is low.
SIMPLIFY = [
    *FLATTEN,
    *("opt_expr -keepdc", "opt_merge", "opt_clean -purge"),
    *("opt_muxtree", "opt_dff", "opt_clean -purge"),
]

#: For every C++ file. zig's own defaults are for debugging.
FLAGS = (
    *("-std=c++20", "-fPIC", "-fvisibility=hidden", "-g0", "-DNDEBUG", "-w"),
    *("-fno-sanitize=all", "-fno-stack-protector", "-fomit-frame-pointer"),
)
#: For C++ that is to link without the C++ library.
NO_LIBRARY = ("-fno-exceptions", "-fno-rtti")
#: For a scheduled program. -O2 compiles it more slowly, and runs a plain product a tenth faster in
#: Verilator but a model no faster. zig takes -O1 to mean -O2.
PROGRAM_FLAGS = ("-O2", "-Xclang", "-O1", "-fno-slp-vectorize", "-fno-vectorize")

_COMMON = (*FLAGS, f"-DHALF_PERIOD_NS={HALF_PERIOD_NS}", f"-I{DESIGN}", "-I.")
_PORT = re.compile(r"^  wire (?:width (\d+) )?(input|output) \d+ +(?:signed )?\\(\S+)$", re.M)


def target() -> list[str]:
    """Any processor of this kind, since a CI's cache travels between machines."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        # Named in full, the target uses zig's own C headers and not the system's.
        return ["-target", f"{platform.machine()}-linux-gnu.2.28"]
    return ["-mcpu=baseline"]


def compile_objects(folder: Path, sources: Mapping[Path, Sequence[str | Path]]) -> list[Path]:
    """Compile each source, with its own flags, into `folder`."""
    objects = [folder / f"{index}-{source.stem}.o" for index, source in enumerate(sources)]
    jobs: list[list[str | Path]] = [
        ["c++", *target(), *_COMMON, *flags, "-c", source, "-o", output.name]
        for (source, flags), output in zip(sources.items(), objects, strict=True)
    ]
    _zig(folder).run_all(jobs, what="compiling the simulator", cwd=folder)
    return objects


def precompile(header: Path, flags: Sequence[str], output: Path) -> None:
    """Parse a header, for `-include-pch` in compilations with the same flags."""
    options = ["-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp", "-x", "c++-header"]
    arguments = ["c++", *target(), *_COMMON, *flags, *options, str(header), "-o", output.name]
    _zig(output.parent).run(arguments, what="compiling the simulator", cwd=output.parent)


def link(
    folder: Path, objects: Sequence[Path], output: Path, *, libcxx: bool, wide: bool = True
) -> None:
    """Link a shared library, with the C++ library or the helpers for `wide` integers if asked.

    The first to use either waits for zig to build it.
    """
    complete = ["-Wl,-z,defs"] if sys.platform == "linux" else []
    if sys.platform == "linux" and not (libcxx or wide):
        complete.append("-rtlib=none")
    arguments = ["c++" if libcxx else "cc", *target(), "-shared", "-O2", "-s", "-w", *complete]
    _zig(folder).run([*arguments, *objects, "-o", output], what="linking the simulator", cwd=folder)


def write_pins(folder: Path, netlist: Path, member: Callable[[str], str]) -> None:
    """Write pins.h for the netlist's top module. `member` gives a port's name in the model."""
    top = netlist.read_text(encoding="utf-8").partition("\nend\n")[0]
    ports, links = {}, {"input": list[tuple[str, str]](), "output": []}
    for width, direction, name in _PORT.findall(top):
        if name != "clk":
            ports[name] = -(-int(width or 1) // 32)
            links[direction].append((name, member(name)))
    write_header(folder, ports, inputs=links["input"], outputs=links["output"])


def write_header(folder: Path, ports: Mapping[str, int], **links: list[tuple[str, str]]) -> None:
    """Write pins.h for ports of so many words. `inputs` and `outputs` pair pins with members."""
    text = "#pragma once\nstruct Pins {\n"
    for name, words in ports.items():
        start = " = loaded_source_hash" if name == "source_hash" else ""
        text += f"    uint32_t {name}{f'[{words}]' if words > 1 else ''}{start};\n"
    text += "};\n"
    for macro, pairs in ("EACH_INPUT", links["inputs"]), ("EACH_OUTPUT", links["outputs"]):
        text += f"#define {macro}(DO){''.join(f' DO({pin}, {member})' for pin, member in pairs)}\n"
    (folder / "pins.h").write_text(text)


def _zig(folder: Path) -> tools.Tool:
    # zig keeps a copy of all that it compiles. Ours is already cached, so let its copy go.
    zig = tools.zig()
    return dataclasses.replace(zig, env=zig.env | {"ZIG_LOCAL_CACHE_DIR": str(folder / "zig")})
