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

from tests.hls.programs import Program
from tilemac.tools.hls.cosim import Mismatch, cosimulate_many
from tilemac_hw.hls import HlsError

#: Designs in one Verilog file and one run of the simulator.
BATCH = 25
CALLS = 6


def compile_seed(seed, folder, tally):
    """The seed's first program that is not refused. An II that cannot be met becomes "min"."""
    for attempt in range(100):
        path = folder / f"program_{seed}_{attempt}.py"
        path.write_text(Program(f"{seed}.{attempt}").source())
        function = runpy.run_path(str(path))["program"]
        loops = dict.fromkeys(function.directives.pipeline, "min")
        for variant in (function, function.with_directives(ii="min", pipeline=loops)):
            try:
                return variant.compile()
            except HlsError as error:
                unmet = "cannot have an II" in error.reason
                tally["II not met" if unmet else "refused"] += 1
                if not unmet:
                    break
    raise AssertionError(f"every program of seed {seed} was refused")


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
            tally["with overlapping calls"] += design.ii < design.schedule.depth
            tally["with a shared multiplier"] += any(len(m.ops) > 1 for m in design.binding)
            tally["with a RAM"] += any(m["kind"] == "RAM" for m in design.report()["memories"])
            tally["with a loop"] += any(not s.region.implicit for s in design.schedule.walk()[1:])
    return failures, tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=500)
    parser.add_argument("first_seed", type=int, nargs="?", default=0)
    count, first = vars(parser.parse_args()).values()
    started, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="tilemac-hls-"))
    gc.set_threshold(200_000)  # Most of what is made stays in use, and collecting takes time.
    failures, tally = run(range(first, first + count), folder)
    print(*failures, dict(tally), f"{time.monotonic() - started:.0f} s", sep="\n")
    if failures:
        sys.exit(1)
    shutil.rmtree(folder)
