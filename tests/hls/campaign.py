"""Random programs in co-simulation: `python -m tests.hls.campaign [COUNT] [FIRST_SEED]`."""

import argparse
import gc
import runpy
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.hls.later_programs import FrameProgram, LaterProgram, RegionProgram
from tests.hls.programs import Program
from tilemac.tools.hls.cosim import Mismatch, cosimulate_many
from tilemac_hw.hls import HlsError
from tilemac_hw.hls.ir.graph import Kind

#: Designs in one Verilog file and one run of the simulator.
BATCH = 25
CALLS = 6
KINDS = [Program, LaterProgram, RegionProgram, *[LaterProgram] * 4, FrameProgram]
OPERATIONS = ("bits", "concat", "bit_count", "bit_length", "isqrt", "sqrt", "reciprocal", "exp")


def load(kind, seed, folder):
    """The function of a generator's program."""
    path = folder / f"program_{seed.replace('.', '_')}.py"
    path.write_text(kind(seed).source())
    return runpy.run_path(str(path))["program"]


def relaxed(function):
    """With "min" in the place of every II."""
    loops = dict.fromkeys(function.directives.pipeline, "min")
    return function.with_directives(ii="min", pipeline=loops)


def compile_seed(seed, folder, tally, **directives):
    """The seed's first program that is not refused. An II that cannot be met becomes "min"."""
    for attempt in range(100):
        function = load(KINDS[seed % len(KINDS)], f"{seed}.{attempt}", folder)
        function = function.with_directives(**directives)
        for variant in [function] if function.is_region else (function, relaxed(function)):
            try:
                return variant.compile()
            except HlsError as error:
                unmet = "cannot have an II" in error.reason
                tally["II not met" if unmet else "refused"] += 1
                if not unmet:
                    break
    raise AssertionError(f"every program of seed {seed} was refused")


def features(design):
    """What a design has, of the things that the campaign must cover."""
    source = Path(design.function.place.file).read_text()
    found = {name for name in OPERATIONS if f".{name}(" in source}
    if design.function.is_region:
        return {*found, "a dataflow region"}
    effects, report = list(design.program.effects()), design.report()
    conditional = {(op.kind, op.detail.is_stream) for op in effects if op.condition}
    has = {
        "overlapping calls": design.ii < design.schedule.depth,
        "a shared multiplier": any(len(m.ops) > 1 for m in design.binding),
        "a register before a multiplier": any(m.early for m in design.binding),
        "a RAM": any(m["kind"] == "RAM" for m in report["memories"]),
        "a loop": any(not s.region.implicit for s in design.schedule.walk()[1:]),
        "a loop that pipelining unrolled": report["unrolled"],
        "a static register": any(op.kind is Kind.STATE for op in design.program.ops()),
        "a static RAM": any(op.kind is Kind.LOAD and op.detail.initial for op in effects),
        "a stream that is read under a condition": (Kind.READ, True) in conditional,
        "a stream that is written under a condition": (Kind.WRITE, True) in conditional,
        "an argument that is read under a condition": (Kind.READ, False) in conditional,
        "a result that is written under a condition": (Kind.WRITE, False) in conditional,
    }
    return found | {name for name, holds in has.items() if holds}


def run(seeds, folder):
    """Returns the failures, and a count of what happened."""
    failures, tally = [], Counter()
    # A batch runs for as long as its slowest design.
    compiled = sorted((compile_seed(seed, folder, tally) for seed in seeds), key=lambda d: d.ii)
    for start in range(0, len(compiled), BATCH):
        designs = compiled[start : start + BATCH]
        for design, found in zip(designs, cosimulate_many(designs, calls=CALLS), strict=True):
            if isinstance(found, Mismatch):
                failures.append(f"{design.function.place.file}: {found}")
            tally["failed" if isinstance(found, Mismatch) else "passed"] += 1
            tally.update(f"with {feature}" for feature in features(design))
    return failures, tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=500)
    parser.add_argument("first_seed", type=int, nargs="?", default=0)
    count, first = vars(parser.parse_args()).values()
    started, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="tilemac-hls-"))
    gc.set_threshold(200_000)  # Most of what is made stays in use, and collecting takes time.
    failures, tally = run(range(first, first + count), folder)
    print(*failures, dict(sorted(tally.items())), f"{time.monotonic() - started:.0f} s", sep="\n")
    if failures:
        sys.exit(1)
    shutil.rmtree(folder)
