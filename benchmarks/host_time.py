"""`make bench-host`: the CPU time that Python takes on `model`, into docs/performance.md."""

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path

from .run import PAGE, markdown, write_section

ROOT = Path(__file__).parents[1]
FACES = ROOT.parent / "shared" / "models" / "faces_float.onnx"
PRODUCTS, SIDES = 20_000, (4, 16)
#: The side and the channels of each image.
IMAGES = (112, 16), (56, 32), (14, 128)
#: A busy machine can halve a process's speed, so all but the slow runs are made so many times.
RUNS = 3
HEADINGS = "Work", "Against", "Seconds", "Its seconds", "Ratio", "Aim", "Met"


def seconds(source, *case):
    """The CPU time of a case of host_cases.py, in a new process, with the tilemac in `source`."""
    packages = (str(Path(source, it).resolve()) for it in ("hw", "firmware", "driver", "sim"))
    environment = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    environment["PYTHONPATH"] = os.pathsep.join(packages)
    command = [sys.executable, "-P", Path(__file__).with_name("host_cases.py"), *map(str, case)]
    printed = subprocess.check_output(command, env=os.environ | environment, timeout=3600)
    return float(printed.splitlines()[-1])


def row(work, against, ours, theirs, aim):
    ratio = ours / theirs
    figures = f"{ours:.2f}", f"{theirs:.2f}", f"{ratio:.3f}", f"at most {aim}"
    return work, against, *figures, "yes" if ratio <= aim else "no"


def against_release(released, work, aim, *case):
    """The release's results are not checked: it gets a float model's batch norms wrong."""
    before = seconds(ROOT, *case)
    theirs = seconds(released, "--unchecked", *case)
    ours = statistics.median([before, *(seconds(ROOT, *case) for _ in range(RUNS - 1))])
    return row(work, "the first release", ours, theirs, aim)


def depthwise(side, channels):
    runs = [
        [seconds(ROOT, "convolution", side, channels, groups) for groups in (channels, 1)]
        for _ in range(RUNS)
    ]
    work = f"A float32 3 x 3 depthwise convolution of {side} x {side} x {channels}"
    return row(work, "a dense one", *map(statistics.median, zip(*runs, strict=True)), 1.5)


def rows(released, faces):
    for side in SIDES:
        work = f"{PRODUCTS:,} int8 products of {side}x{side}x{side} in one batch"
        yield against_release(released, work, 0.1, "batch", PRODUCTS, side)
    for image in IMAGES:
        yield depthwise(*image)
    if faces.exists():
        work = "Loading a float ONNX face detector, and one 320 x 240 image"
        yield against_release(released, work, 0.2, "network", faces)
    else:
        print(f"{faces} is missing, so the face detector is left out", file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("released", help="a folder with the first release's source")
    parser.add_argument("--faces", type=Path, default=FACES, help="the face detector")
    options = parser.parse_args()
    print(table := markdown(HEADINGS, rows(options.released, options.faces), labels=2))
    write_section(PAGE, "python", table)


if __name__ == "__main__":
    main()
