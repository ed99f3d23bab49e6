"""`make bench-sim`: the simulators' speed and the time to build them, into docs/performance.md.

Each figure is a ratio of CPU times from one run, to SCALE-Sim's or to the first release's.
"""

import argparse
import contextlib
import json
import os
import resource
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tilemac_build import cache, process, tools

from .run import PAGE, markdown, write_section
from .targets import Target

ROOT = Path(__file__).parents[1]
SIMULATORS = "sim:verilator", "sim:cxxrtl"
_PACKAGES = "hw", "firmware", "driver", "sim"
#: Two edits of the array's source, in any release. The first changes its circuit.
_CIRCUIT, _COMMENT = ("FAN_IN = 4", "FAN_IN = 2"), ("FAN_IN = 2", "FAN_IN = 2  # A comment.")

Row = list[str]


def _row(ours: str, theirs: str, target: Target) -> Row:
    work, *verdict = target.cells()
    print(row := [work, ours, theirs, *verdict], flush=True)
    return row


def _times(work: str, ours: float, theirs: float, aim: float) -> Row:
    target = Target(work, ours / theirs, aim, "{:.2f}", at_least=False)
    return _row(f"{ours:.1f} s", f"{theirs:.1f} s", target)


def _speeds(work: str, ours: float, theirs: float, aim: float) -> Row:
    rates = (f"{round(speed, -2):,.0f} a second" for speed in (ours, theirs))
    return _row(*rates, Target(work, ours / theirs, aim, "{:.1f}x"))


def _case(tree: Path, *arguments: str | Path, **env: str) -> tuple[int, float]:
    """The cycles and seconds of one of `simulation_cases`, with the packages of this tree."""
    env |= {"PYTHONPATH": os.pathsep.join(str(tree / name) for name in _PACKAGES)}
    env |= {"OPENBLAS_NUM_THREADS": "1"}  # Its idle threads spin.
    command = [sys.executable, "-P", Path(__file__).with_name("simulation_cases.py"), *arguments]
    printed = process.run(command, what=f"measuring {arguments[0]} in {tree}", env=env)
    return json.loads(printed.splitlines()[-1])


def _speed(tree: Path, case: str, uri: str) -> float:
    cycles, seconds = _case(tree, case, uri)
    return cycles / seconds


def _spent() -> float:
    """The CPU time of all the processes that have ended under this one."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@contextlib.contextmanager
def _clone(tree: Path) -> Iterator[tuple[Path, Path]]:
    """A copy of what a source tree installs, and a place for an empty cache."""
    with tempfile.TemporaryDirectory() as name:
        copy = Path(name, "tilemac")
        for package in _PACKAGES:
            shutil.copytree(tree / package, copy / package, ignore=shutil.ignore_patterns("*.pyc"))
        for file in "Makefile", "pyproject.toml", "README.md", "LICENSE":
            shutil.copy(tree / file, copy)
        yield copy, Path(name, "cache")


def speed(scalesim: Path, released: Path) -> Iterator[Row]:
    """Cycles a second."""
    command = [scalesim, "-I", Path(__file__).with_name("scalesim_peer.py"), *["256"] * 3]
    peer = json.loads(process.run(command, what="running SCALE-Sim").splitlines()[-1])
    for uri in SIMULATORS:
        work = f"Cycles of 512x512x512 on `{uri}`, beside SCALE-Sim's of 256x256x256"
        yield _speeds(work, _speed(ROOT, "product", uri), peer["cycles"] / peer["seconds"], 70)
    work = "Cycles of a token on `transformer`, beside those of 512x512x512 on `default`"
    yield _speeds(work, _speed(ROOT, "token", "sim"), _speed(released, "product", "sim"), 1)


def resnet(_: Path, released: Path) -> Iterator[Row]:
    """One photograph through ResNet-18, in int8."""
    import onnxruntime

    from examples import onnx_resnet

    from .onnx_models import RESNETS

    with tempfile.TemporaryDirectory() as folder:
        model = onnx_resnet.quantised(RESNETS["ResNet-18"], folder)
        image, example = onnx_resnet.photograph(), Path(folder, "example.npz")
        wanted = onnxruntime.InferenceSession(model).run(None, {"image": image})[0].argmax()
        np.savez(example, image=image, wanted=wanted)
        ours, theirs = (_case(it, "network", "sim", model, example)[1] for it in (ROOT, released))
    yield _times("ResNet-18 on `sim`", ours, theirs, 0.65)


def demo(_: Path, released: Path) -> Iterator[Row]:
    """With the making of an environment, and so with no Verilator."""

    def seconds(tree: Path) -> float:
        with _clone(tree) as (copy, empty):
            env = {"TILEMAC_CACHE": str(empty), "PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
            env |= {"ZIG_GLOBAL_CACHE_DIR": "", "TILEMAC_DEVICE": "sim:cxxrtl", "MAKEFLAGS": ""}
            # Wasmtime and pip have caches of their own, which a newcomer finds empty too.
            env |= {"XDG_CACHE_HOME": str(empty / "others")}
            start, command = _spent(), ["make", "demo", f"PYTHON={sys.executable}", "VENV=.venv"]
            process.run(command, what="running `make demo`", cwd=copy, env=env)
            return _spent() - start

    work = "`make demo` in a new clone, with an empty cache"
    yield _times(work, seconds(ROOT), seconds(released), 0.7)


def edits(_: Path, released: Path) -> Iterator[Row]:
    """From saving the array's source to a checked product."""
    for uri in SIMULATORS:
        theirs = _edit(released, uri, _CIRCUIT)[0][0]
        (ours, rebuilt), (commented, compiled) = _edit(ROOT, uri, _CIRCUIT, _COMMENT)
        if not rebuilt:
            raise AssertionError("an edit of the circuit built no simulator")
        yield _times(f"From a gateware edit to a result on `tiny`, on `{uri}`", ours, theirs, 0.5)
        work = f"Simulators compiled after a comment, on `{uri}`"
        target = Target(work, compiled, 0, "{}", at_least=False)
        yield _row(f"{commented:.1f} s", "a full build", target)


def _edit(tree: Path, uri: str, *changes: tuple[str, str]) -> list[tuple[float, int]]:
    """For each edit in turn, the seconds to a result and the libraries that were built."""
    with _clone(tree) as (copy, own):
        _case(copy, "small_product", uri, PYTHONDONTWRITEBYTECODE="")
        # The edits start from all that is cached, and add to a cache that is thrown away.
        (own / "builds").mkdir(parents=True)
        for entry in tools.prefix(), *cache.root().glob("builds/[!.]*"):
            (own / entry.relative_to(cache.root())).symlink_to(entry)
        env = {"TILEMAC_CACHE": str(own), "PYTHONDONTWRITEBYTECODE": "", **tools.zig().env}
        files = (copy / "hw").rglob("array.py")
        (source,) = (file for file in files if changes[0][0] in file.read_text("utf-8"))
        found = []
        for old, new in changes:
            source.write_text(source.read_text("utf-8").replace(old, new), "utf-8")
            start, before = _spent(), set(own.glob("builds/*/simulator.*"))
            _case(copy, "small_product", uri, **env)
            found.append((_spent() - start, len(set(own.glob("builds/*/simulator.*")) - before)))
        return found


def main() -> None:
    """The table is written only when all of it has been measured."""
    parts = {part.__name__: part for part in (speed, resnet, demo, edits)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scalesim", type=Path, help="a Python that has SCALE-Sim")
    parser.add_argument("released", type=Path, help="a folder with the first release's source")
    parser.add_argument("--only", choices=parts, help="print these rows, and write nothing")
    options = parser.parse_args()
    chosen = [parts[options.only]] if options.only else parts.values()
    rows = [row for part in chosen for row in part(options.scalesim, options.released.absolute())]
    print(table := markdown(["Cost", "Now", "Peer", "Ratio", "Aim", "Met"], rows))
    if not options.only:
        write_section(PAGE, "simulation", table)


if __name__ == "__main__":
    main()
