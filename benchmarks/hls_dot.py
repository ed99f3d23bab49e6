"""The HLS dot product against the hand-written one: `python -m benchmarks.hls_dot [II ...]`."""

import argparse
import sys
from pathlib import Path

from tilemac.cli.report import table
from tilemac.tools.hls import synthesis
from tilemac.tools.hls.loading import load_function

from .dot_by_hand import DotByHand

SOURCE = Path(__file__).parents[1] / "examples" / "hls" / "dot_product.py"
MOST_LUTS, LEAST_FMAX = 1.25, 0.9


def measure(make, name, clock_mhz, seeds):
    size = synthesis.size(make(), name)
    runs = [synthesis.speed(make(), name, size, clock_mhz=clock_mhz, seed=seed) for seed in seeds]
    return size, [run["fmax_mhz"] for run in runs], runs[0]["part"]


def compare(ii, seeds):
    """Print both designs' figures, and say whether the targets are met."""
    design = load_function(f"{SOURCE}:dot_ii{ii}").compile()
    clock = design.function.directives.clock_mhz
    found = {
        "HLS": measure(design.component, f"dot_ii{ii}", clock, seeds),
        "by hand": measure(lambda: DotByHand(ii), f"dot_by_hand{ii}", clock, seeds),
    }
    rows = [(f"II {ii}", "LUTs", "flip-flops", "multipliers", "Fmax by seed, MHz", "part")]
    rows += [(name, *size[:3], fmax, part) for name, (size, fmax, part) in found.items()]
    (ours, our_fmax, _), (theirs, their_fmax, _) = found.values()
    luts, fmax = ours.luts / theirs.luts, max(our_fmax) / max(their_fmax)
    print(table(rows), f"LUTs {luts:.2f} times, Fmax {fmax:.0%}\n", sep="\n", flush=True)
    counted = ours.multipliers == design.multipliers == 64 // ii
    return counted and luts <= MOST_LUTS and fmax >= LEAST_FMAX


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ii", type=int, nargs="*", default=[64, 8, 1])
    parser.add_argument("--seeds", type=int, default=1, help="take the best of so many layouts")
    options = parser.parse_args()
    met = [compare(ii, range(1, options.seeds + 1)) for ii in options.ii]
    sys.exit(0 if all(met) else "a target was missed")
