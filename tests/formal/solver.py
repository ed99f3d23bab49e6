"""Runs SymbiYosys on a Proof."""

import inspect
import os
import re
import shutil
import sysconfig
import types
from pathlib import Path

from amaranth import Value
from amaranth.back import rtlil

from tilemac_build import process

#: Scripts, netlists and traces stay here, to be looked at afterwards.
OUTPUT = Path("build/formal")
_SECONDS = 300
_TOOLS = ["--yosys", "yowasp-yosys", "--smtbmc", "yowasp-yosys-smtbmc"]
_TOOLS += ["--witness", "yowasp-yosys-witness"]


def planted(module, right, wrong):
    """A copy of a module of the gateware, with one piece of its source replaced."""
    source = inspect.getsource(module)
    assert source.count(right) == 1, f"{right!r} must occur once in {module.__name__}"
    copy = types.ModuleType(module.__name__)
    copy.__package__ = module.__package__
    exec(compile(source.replace(right, wrong), module.__file__, "exec"), vars(copy))
    return copy


def solve(proof, name, mode):
    """Returns the status, PASS or FAIL or UNKNOWN, and the summary. `mode` is one of sby's."""
    folder = OUTPUT / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    probes = {path: Value.cast(signal) for path, signal in proof.probes.items()}
    ports = [*proof.inputs, *probes.values()]
    (folder / "top.il").write_text(rtlil.convert(proof, "top", ports=ports), encoding="utf-8")
    lines = [
        "[options]",
        f"mode {mode}",
        f"depth {proof.induction_depth if mode == 'prove' else proof.trace_depth}",
        "expect pass,fail,unknown,timeout",
        f"timeout {_SECONDS}",
        "[engines]",
        "smtbmc yices",
        "[script]",
        "read_rtlil top.il",
        "hierarchy -top top; proc; flatten; memory_collect; memory_map; cd top",
        "delete -port w:probe_*",
        *(f"connect -nomap -set {wire.name} \\dut.{path}" for path, wire in probes.items()),
        "cd; prep -top top",
        "[files]",
        "top.il",
    ]
    (folder / "run.sby").write_text("\n".join(lines) + "\n", encoding="utf-8")
    # These tools are WebAssembly, and see nothing outside the folder that they start in.
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    command = ["yowasp-sby", *_TOOLS, "run.sby"]
    log = process.run(
        command, what=f"solving {name}", cwd=folder, env={"PATH": path}, timeout=2 * _SECONDS
    )
    summary = re.findall(r"summary: (.*)", log)
    return re.search(r"DONE \((\w+)", log)[1], "\n".join(summary)
