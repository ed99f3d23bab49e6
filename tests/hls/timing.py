"""The delay model against nextpnr, on the examples and on random programs.

Usage: python -m tests.hls.timing [NAME or SEED ...]. Layouts are cached.
"""

import argparse
import itertools
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.hls import campaign
from tests.hls.examples import EXAMPLES
from tilemac.tools.fpga.estimate import Resources
from tilemac.tools.hls import synthesis

CLOCK_MHZ, PROGRAMS, MOST_RATIO = 100, 30, 1.5
#: A layout that misses the clock is tried again with the next seed. The ratio is the first's.
SEEDS = range(1, 6)
#: Of all its operations. A larger program takes long to route, and is passed over.
MOST_BITS = 1500


def bits(design):
    if design.function.is_region:
        return sum(bits(stage.design) for stage in design.netlist.stages)
    return sum(op.bits for op in design.program.ops())


def designs(names, folder):
    def program(seed):
        return str(seed), campaign.compile_seed(seed, folder, Counter(), clock_mhz=CLOCK_MHZ)

    for name in names or EXAMPLES:
        yield (name, EXAMPLES[name].compile()) if name in EXAMPLES else program(int(name))
    small = (pair for pair in map(program, itertools.count()) if bits(pair[1]) <= MOST_BITS)
    yield from itertools.islice(small, 0 if names else PROGRAMS)


def main(names):
    ratios, missed = [], []
    print(f"{'design':16}{'II':>8}{'estimate':>10}{'nextpnr':>9}  (MHz, by seed)")
    with tempfile.TemporaryDirectory() as folder:
        for name, design in designs(names, Path(folder)):
            report, needs = design.report(), Resources(0, 0, design.multipliers, 0)
            clock, estimate = report["clock_mhz"], report["estimated_mhz"]
            found = []
            for seed in SEEDS:
                layout = synthesis.speed(
                    design.component(), name, needs, clock_mhz=clock, seed=seed
                )
                found.append(layout["fmax_mhz"])
                if found[-1] >= clock:
                    break
            ratios.append(max(found[0] / estimate, estimate / found[0]))
            missed += [name] * (found[-1] < clock)
            routed = "".join(f"{fmax:9.1f}" for fmax in found)
            print(f"{name:16}{design.ii:8,}{estimate:10.1f}{routed}", flush=True)
    median = statistics.median(ratios)
    print(f"{len(ratios) - len(missed)} of {len(ratios)} meet their clock", *missed, sep="; not ")
    print(f"the estimate is off by {median:.2f} times in the median, and {max(ratios):.2f} at most")
    return not missed and median <= MOST_RATIO


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="examples, or seeds of random programs")
    sys.exit(0 if main(parser.parse_args().names) else "a target was missed")
