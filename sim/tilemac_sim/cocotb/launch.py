"""Builds Verilog files for cocotb, once, and runs a module of tests on it."""

import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

from tilemac_build import cache, process, tools

from ..rtl.verilator import WAIVED

SIMULATORS = ("verilator", "icarus")
#: Python sets a bench's pace, so optimising the C++ would only lengthen the build.
_MAKE_VARIABLES = ["OPT_FAST=-O0", "OPT_GLOBAL=-O0", "VM_PARALLEL_BUILDS=0"]
#: cocotbext-axi still uses the names of cocotb 1, and the warnings would bury a failure.
_QUIET = "ignore::DeprecationWarning"
#: Icarus records only what the Verilog asks it to.
_DUMPER = """module waveform_dumper;
  initial begin $dumpfile("dump.vcd"); $dumpvars(0, {top}); end
endmodule
"""
#: Files of these kinds are there to be included, and are not compiled.
_HEADERS = (".vh", ".svh")
_UNFIT_FOR_MAKE = re.compile(r"[^\w.-]", re.ASCII)

PathLike = str | os.PathLike[str]


def run_bench(
    module: str,
    verilog: PathLike | Sequence[PathLike],
    *,
    simulator: str,
    top: str | None = None,
    vcd: PathLike | None = None,
    seed: int = 0,
    env: Mapping[str, str] | None = None,
    timeout: float = 600,
) -> list[str]:
    """Run the cocotb tests of the importable `module`, and return their names.

    `verilog` is a file, or several in the order in which they are read. The top module is `top`, or
    else has the first file's name, and only its ports are sure to be visible. `vcd` is a VCD
    file to write, even if a test fails. A failure, or a module with no test, is an AssertionError
    that holds the simulator's log.
    """
    if simulator not in SIMULATORS:
        raise ValueError(f"simulator must be {' or '.join(SIMULATORS)}, not {simulator!r}")
    files = list(map(Path, [verilog] if isinstance(verilog, str | os.PathLike) else verilog))
    if not files:
        raise ValueError("run_bench needs at least one Verilog file")
    top = top or files[0].stem
    if vcd is not None:
        if Path(vcd).exists() and any(map(Path(vcd).samefile, files)):
            raise ValueError(f"the waveform would overwrite the source {vcd}; give it another name")
        Path(vcd).write_bytes(b"")  # A path that cannot be written fails before the build.
    build = _build(files, top, simulator, trace=vcd is not None)
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.xml")
        keywords = {
            "test_module": module,
            "hdl_toplevel": top,
            "hdl_toplevel_lang": "verilog",
            "build_dir": build,
            "test_dir": folder,
            "results_xml": results,
            "seed": seed,
            "waves": vcd is not None,
        }
        # Under pytest the runner would exit on a failure, and the log would be cut short.
        env = {"PYTEST_CURRENT_TEST": "", "PYTHONWARNINGS": _QUIET, **(env or {})}
        if vcd is not None and simulator == "icarus":
            env["SIM_CMD_SUFFIX"] = "-vcd"  # The runner asks for FST, and the last word counts.
        try:
            log = _call(simulator, "test", keywords, env, what=f"running {module}", timeout=timeout)
        finally:
            if vcd is not None and (dump := Path(folder, "dump.vcd")).exists():
                shutil.copyfile(dump, vcd)
        cases = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []

    def names(*marks: str) -> list[str]:
        return [c.attrib["name"] for c in cases if any(child.tag in marks for child in c)]

    failed = names("failure", "error")
    passed = [case.attrib["name"] for case in cases if case.attrib["name"] not in names("skipped")]
    if failed or not passed:
        problem = f"{', '.join(failed)} failed" if failed else "no test ran"
        raise AssertionError(f"{module} in {simulator}, seed {seed}: {problem}\n{log}")
    return passed


def _call(
    simulator: str,
    step: str,
    keywords: Mapping[str, object],
    env: Mapping[str, str],
    *,
    what: str,
    timeout: float = process.TIMEOUT_SECONDS,
) -> str:
    request = json.dumps(keywords, default=str)
    command = process.python(f"{__package__}.runner", simulator, step, request)
    return process.run(
        command, what=what, env={"PATH": tools.search_path(), **env}, timeout=timeout
    )


def _toolchain(simulator: str) -> list[str | Path]:
    """All that a build depends on besides its Verilog. It links to cocotb's libraries by path."""
    tool = tools.verilator() if simulator == "verilator" else tools.icarus()
    cocotb = [str(tools.package_folder("cocotb")), tools.package_version("cocotb")]
    return [str(tool.path), tool.version, *cocotb, *WAIVED, Path(__file__)]


def _build(files: list[Path], name: str, simulator: str, *, trace: bool) -> Path:
    # The banner carries a hash of all the gateware. Without it an edit rebuilds only what changed.
    texts = [
        re.sub(rb"\A(// .*generated from gateware.*\n)", b"\n", it.read_bytes()) for it in files
    ]
    source: dict[str, bytes] = {}
    for n, (file, text) in enumerate(zip(files, texts, strict=True)):
        # Files of one name may come from two folders, but a header is looked for by its own.
        copy = (
            file.name if file.suffix in _HEADERS else f"{n}/{_UNFIT_FOR_MAKE.sub('_', file.name)}"
        )
        if source.setdefault(copy, text) != text:
            raise ValueError(f"two headers that differ are called {file.name}; rename {file}")

    def build(folder: Path) -> None:
        if simulator == "icarus":
            _compile(simulator, name, source, folder, keep="sim.vvp", trace=trace)
        else:
            runtime = _verilator_runtime(trace)
            _compile(simulator, name, source, folder, keep=name, trace=trace, runtime=runtime)

    key = cache.digest(name, *source, *source.values(), str(trace), *_toolchain(simulator))
    return cache.entry("cocotb", key, build, label=f"a cocotb bench ({name}, {simulator})")


def _verilator_runtime(trace: bool) -> Path:
    """Verilator's own object files, which are the same for every design and slow to compile."""

    def build(folder: Path) -> None:
        source = {"empty.v": b"module empty; endmodule\n"}
        _compile("verilator", "empty", source, folder, keep="verilated*.o", trace=trace)

    key = cache.digest(str(trace), *_toolchain("verilator"))
    return cache.entry("cocotb", key, build, label="Verilator's runtime for cocotb")


def _compile(
    simulator: str,
    name: str,
    source: Mapping[str, bytes],
    into: Path,
    *,
    keep: str,
    trace: bool,
    runtime: Path | None = None,
) -> None:
    # Verilator's makefiles cannot work under a path with a space, which the cache's may have.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for path, text in source.items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_bytes(text)
        sources = [folder / path for path in source if not path.endswith(_HEADERS)]
        # The runner exports this interpreter's PYTHONPATH, which breaks any other python3.
        variables = [*_MAKE_VARIABLES, "PYTHON3=" + sys.executable.replace(" ", r"\ ")]
        arguments = []
        if simulator == "verilator":
            sources.insert(0, folder / "ports.vlt")
            sources[0].write_text(f'`verilator_config\npublic_flat_rw -module "{name}" -var "*"\n')
            arguments += ["--no-public-flat-rw", *(f"-Wno-{warning}" for warning in WAIVED)]
        elif trace:
            sources.append(folder / "waveform_dumper.v")
            sources[-1].write_text(_DUMPER.format(top=name))
            arguments += ["-s", "waveform_dumper"]
        if runtime:
            arguments += [str(shutil.copy(file, folder)) for file in sorted(runtime.glob("*.o"))]
            variables += ["VM_GLOBAL_FAST=", "VM_GLOBAL_SLOW="]
        keywords = {
            "sources": sources,
            "hdl_toplevel": name,
            "build_dir": folder,
            "build_args": arguments,
            "includes": [folder],
            "waves": trace and simulator == "verilator",
            "timescale": ["1ns", "1ps"],
        }
        env = {"MAKEFLAGS": " ".join(variables)}
        _call(simulator, "build", keywords, env, what=f"building {name} for cocotb in {simulator}")
        for file in folder.glob(keep):
            shutil.copy(file, into)
