"""Builds a Verilog file for cocotb, once, and runs a module of tests on it."""

import json
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from tilemac_build import cache, process, tools

from ..rtl.verilator import WAIVED

SIMULATORS = ("verilator", "icarus")
#: Python sets a bench's pace, so optimising the C++ would only lengthen the build.
_MAKE_VARIABLES = ["OPT_FAST=-O0", "OPT_GLOBAL=-O0", "VM_PARALLEL_BUILDS=0"]
#: cocotbext-axi still uses the names of cocotb 1, and the warnings would bury a failure.
_QUIET = "ignore::DeprecationWarning"


def run_bench(
    module: str,
    verilog: Path,
    *,
    simulator: str,
    seed: int = 0,
    env: Mapping[str, str] | None = None,
    timeout: float = 600,
    vcd: Path | None = None,
) -> list[str]:
    """Run the cocotb tests of the importable `module`, and return their names.

    The top module has the file's name, and only its ports are sure to be visible. A failure, or a
    module with no test, is an AssertionError that holds the simulator's log. `vcd` gets a waveform.
    """
    if simulator not in SIMULATORS:
        raise ValueError(f"simulator must be {' or '.join(SIMULATORS)}, not {simulator!r}")
    build = _build(Path(verilog), simulator, waves=vcd is not None)
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.xml")
        keywords = {
            "test_module": module,
            "hdl_toplevel": Path(verilog).stem,
            "hdl_toplevel_lang": "verilog",
            "build_dir": build,
            "test_dir": folder,
            "results_xml": results,
            "seed": seed,
        }
        # Under pytest the runner would exit on a failure, and the log would be cut short.
        env = {"PYTEST_CURRENT_TEST": "", "PYTHONWARNINGS": _QUIET, **(env or {})}
        if vcd:
            # Verilator's file has this name anyway. Icarus writes the last format that it is given.
            keywords |= {"waves": True, "plusargs": ["+dumpfile_path=dump.vcd"]}
            env |= {"SIM_CMD_SUFFIX": "-vcd"} if simulator == "icarus" else {}
        log = _call(simulator, "test", keywords, env, what=f"running {module}", timeout=timeout)
        if vcd:
            shutil.move(Path(folder, "dump.vcd"), vcd)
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


def _build(verilog: Path, simulator: str, *, waves: bool = False) -> Path:
    name = verilog.stem
    # The banner carries a hash of all the gateware. Without it an edit rebuilds only what changed.
    source = re.sub(rb"\A(//.*\n)+", b"", verilog.read_bytes())

    def build(folder: Path) -> None:
        if simulator == "icarus":
            _compile(simulator, name, source, folder, keep="sim.vvp", waves=waves)
        elif waves:  # Tracing needs more of Verilator's runtime than the shared one has.
            _compile(simulator, name, source, folder, keep=name, waves=True)
        else:
            _compile(simulator, name, source, folder, keep=name, runtime=_verilator_runtime())

    key = cache.digest(name, source, str(waves), *_toolchain(simulator))
    return cache.entry("cocotb", key, build, label=f"a cocotb bench ({name}, {simulator})")


def _verilator_runtime() -> Path:
    """Verilator's own object files, which are the same for every design and slow to compile."""

    def build(folder: Path) -> None:
        _compile("verilator", "empty", b"module empty; endmodule\n", folder, keep="verilated*.o")

    key = cache.digest(*_toolchain("verilator"))
    return cache.entry("cocotb", key, build, label="Verilator's runtime for cocotb")


def _compile(
    simulator: str,
    name: str,
    source: bytes,
    into: Path,
    *,
    keep: str,
    runtime: Path | None = None,
    waves: bool = False,
) -> None:
    # Verilator's makefiles cannot work under a path with a space, which the cache's may have.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        sources = [folder / f"{name}.v"]
        sources[0].write_bytes(source)
        # The runner exports this interpreter's PYTHONPATH, which breaks any other python3.
        variables = [*_MAKE_VARIABLES, "PYTHON3=" + sys.executable.replace(" ", r"\ ")]
        arguments = []
        if simulator == "verilator":
            sources.insert(0, folder / "ports.vlt")
            sources[0].write_text(f'`verilator_config\npublic_flat_rw -module "{name}" -var "*"\n')
            arguments += ["--no-public-flat-rw", *(f"-Wno-{warning}" for warning in WAIVED)]
        if runtime:
            arguments += [str(shutil.copy(file, folder)) for file in sorted(runtime.glob("*.o"))]
            variables += ["VM_GLOBAL_FAST=", "VM_GLOBAL_SLOW="]
        keywords = {
            "sources": sources,
            "hdl_toplevel": name,
            "build_dir": folder,
            "build_args": arguments,
            "timescale": ["1ns", "1ps"],
            "waves": waves,
        }
        env = {"MAKEFLAGS": " ".join(variables)}
        _call(simulator, "build", keywords, env, what=f"building {name} for cocotb in {simulator}")
        for file in folder.glob(keep):
            shutil.copy(file, into)
