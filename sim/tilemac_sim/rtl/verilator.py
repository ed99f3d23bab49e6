"""Verilator: it writes the design's Verilog as C++, and zig compiles that."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from tilemac_build import cache, tools
from tilemac_hw import export, yosys

from . import compiler

#: What Verilator's lint says of Verilog that Yosys wrote, none of it a fault.
WAIVED = ("WIDTH", "CASEINCOMPLETE", "CASEOVERLAP", "UNOPTFLAT", "UNSIGNED", "CMPCONST")

_DEFINES = ["-DVL_USER_FATAL", "-DVL_USER_STOP", "-DVL_USER_FINISH", "-DVL_TIME_CONTEXT"]
#: A scheduled program is already in its best order, and these passes would only take time.
_AS_WRITTEN = (
    "-fno-split",
    "-fno-reorder",
    "-fno-dfg",
    "-fno-life",
    "-fno-table",
    "-fno-merge-cond",
)


def version() -> str:
    """The version of the tool that writes the model."""
    return tools.verilator().version


def build(top: export.Top, harness: Sequence[Path], work: Path, output: Path, trace: bool) -> None:
    """Link the design and the harness's sources into `output`, with `work` to write in."""
    if trace:
        # Amaranth calls a signal with no name `$signal`, which some VCD readers take for a keyword.
        text = export.verilog(top).read_text(encoding="utf-8")
        text = yosys.rewrite(r"(?<!\w)\\\$", r"\\unnamed$", text, text.count("\\$"))
    else:
        netlist, writer = export.netlist(top), "write_verilog -noattr"
        text = yosys.run(netlist, compiler.SIMPLIFY, writer=writer, what="writing Verilog")
    build_verilog(text, top, harness, work, output, trace=trace)


def build_verilog(
    text: str, top: export.Top, harness: Sequence[Path], work: Path, output: Path, *, trace: bool
) -> None:
    """Like `build`, from any Verilog that has the design's ports."""
    always, once = _translate(text, top.name, work, ["-O3", *["--trace"] * trace])
    compiler.write_pins(work, export.netlist(top), lambda name: name.replace("__", "___05F"))
    # Each file compiled spends seconds on headers, so there are two.
    _join(work / "always.cc", always)
    _join(work / "once.cc", once)
    includes = _includes()
    flags = [*_DEFINES, *includes]
    sources = {
        work / "always.cc": ["-O2", *flags, f"-DTRACE={trace:d}"],
        work / "once.cc": ["-O0", *flags],
    } | {source: ["-O2"] for source in harness}
    objects = [*compiler.compile_objects(work, sources), *_runtime(includes, trace)]
    compiler.link(work, objects, output, libcxx=True)


def compile_program(text: str, name: str, work: Path) -> list[Path]:
    """The objects that put a scheduled program's Verilog behind `class Design`."""
    always, once = _translate(text, name, work, _AS_WRITTEN)
    _join(work / "always.cc", always)
    _join(work / "once.cc", once)
    source, includes = work / "all.cc", _includes()
    source.write_text('#include "always.cc"\n#pragma clang optimize off\n#include "once.cc"\n')
    flags = [*compiler.PROGRAM_FLAGS, *_DEFINES, *includes, "-DTRACE=0", "-DSCHEDULED"]
    flags += ["-include-pch", str(_parsed_headers(flags))]
    return [*compiler.compile_objects(work, {source: flags}), *_runtime(includes, False)]


def _translate(
    text: str, name: str, work: Path, options: Sequence[str]
) -> tuple[list[Path], list[Path]]:
    """The C++ that runs in every cycle, and that which runs once."""
    (work / "top.v").write_text(text, encoding="utf-8")
    arguments = ["--cc", "top.v", "--top-module", name, "--prefix", "Vtop", "--Mdir", ".", *options]
    arguments += ["--x-assign", "0", "--x-initial", "0", "--no-assert", "--no-timing"]
    arguments += ["--output-split-cfuncs", "3000"]  # Short functions compile faster.
    arguments += ["--timescale", "1ns/1ns", "-Wno-fatal", *(f"-Wno-{name}" for name in WAIVED)]
    tools.verilator().run(arguments, what="running Verilator", cwd=work)
    parts = sorted(work.glob("Vtop*.cpp"))
    once = [part for part in parts if part.stem.endswith("__Slow")]
    shutil.copyfile(compiler.DESIGN / "verilator.cc", work / "verilator.cc")
    return [*(part for part in parts if part not in once), work / "verilator.cc"], once


def _include_folder() -> Path:
    tool = tools.verilator()
    root = tool.run(["--getenv", "VERILATOR_ROOT"], what="locating Verilator's headers")
    return Path(root.splitlines()[-1], "include")


def _includes() -> list[str]:
    include = _include_folder()
    return [f"-I{include}", f"-I{include / 'vltstd'}"]


def _runtime(includes: list[str], trace: bool) -> list[Path]:
    """Verilator's support library, which every design shares."""
    names = ["verilated.cpp", "verilated_threads.cpp"] + ["verilated_vcd_c.cpp"] * trace

    options = ["-O2", *_DEFINES]

    def build_runtime(folder: Path) -> None:
        source = folder / "runtime.cc"
        source.write_text("".join(f"#include <{name}>\n" for name in names))
        compiler.compile_objects(folder, {source: [*options, *includes]})
        shutil.rmtree(folder / "zig", ignore_errors=True)

    versions = [version(), tools.zig().version, *compiler.target()]
    key = cache.digest(*versions, *names, *options, *compiler.FLAGS)
    folder = cache.entry("runtime", key, build_runtime, label="Verilator's support library")
    return sorted(folder.glob("*.o"))


def _parsed_headers(flags: list[str]) -> Path:
    """Verilator's headers, precompiled. They take longer to parse than a design takes to build."""
    header, name = _include_folder() / "verilated.h", "verilated.pch"

    def parse(folder: Path) -> None:
        compiler.precompile(header, flags, folder / name)
        shutil.rmtree(folder / "zig", ignore_errors=True)

    # It names the files that it was made from, so it serves only while they lie where they do.
    versions = [version(), tools.zig().version, str(tools.zig().path), *compiler.target()]
    key = cache.digest(*versions, *flags, Path(compiler.__file__))
    return cache.entry("headers", key, parse, label="Verilator's headers") / name


def _join(output: Path, parts: Sequence[Path]) -> None:
    output.write_text("".join(f'#include "{part.name}"\n' for part in parts))
