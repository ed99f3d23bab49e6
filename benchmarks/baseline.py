"""The cycle counts that the tests hold the stack to. `make baseline` measures them again."""

import json
from pathlib import Path

import tilemac as tm
from tilemac.tools.bench.measure import Measurement, measure
from tilemac.tools.bench.shapes import Shape

from .targets import submission_overhead

FILE = Path(__file__).with_name("baseline.json")
VERSION = 1

#: (preset, URI, shape). Between them they strain every unit, and both ends of a program.
CASES = [
    ("tiny", "sim", Shape(33, 30, 41)),
    ("default", "sim", Shape(1, 1, 1)),
    ("default", "sim", Shape(64, 64, 64)),
    ("default", "sim", Shape(256, 256, 256)),
    ("default", "sim", Shape(35, 700, 512)),
    ("default", "sim", Shape(1, 1100, 768)),
    ("default", "sim", Shape(900, 1, 1000)),
    ("default", "sim", Shape(17, 438, 2652)),
    ("default", "sim", Shape(450, 470, 9)),
    ("default", "sim", Shape(400, 500, 64)),
    ("default", "sim", Shape(20, 20, 20_000)),
    ("default", "sim?latency=200", Shape(128, 256, 512)),
]
#: Products of which a stream is measured, on `default`, and how many there are in it.
STREAMS, STREAM_LENGTH = (Shape(16, 16, 16), Shape(64, 64, 64)), 40


def stream_name(shape: Shape) -> str:
    """A stream's key in the file."""
    return f"default sim {shape}, beyond its bound in a stream of {STREAM_LENGTH}"


def run_stream(shape: Shape) -> int:
    """The cycles that each product of a stream takes beyond its bound."""
    return round(submission_overhead(shape, STREAM_LENGTH))


def name(preset: str, uri: str, shape: Shape) -> str:
    """A case's key in the file."""
    return f"{preset} {uri} {shape}"


def run(preset: str, uri: str, shape: Shape) -> Measurement:
    """Measure on a fresh device, so that no case depends on those before it."""
    with tm.open(uri, config=preset) as device:
        return measure(device, shape)


def recorded() -> dict[str, int]:
    """The cycles in the file."""
    content = json.loads(FILE.read_text())
    if content["version"] != VERSION:
        raise ValueError(f"{FILE} is of version {content['version']}; run `make baseline`")
    return content["cycles"]


if __name__ == "__main__":
    before = recorded() if FILE.exists() else {}
    cycles = {name(*case): run(*case).cycles for case in CASES}
    cycles |= {stream_name(shape): run_stream(shape) for shape in STREAMS}
    for key, count in cycles.items():
        change = f" (was {before[key]:,})" if before.get(key, count) != count else ""
        print(f"{key}: {count:,}{change}")
    FILE.write_text(json.dumps({"version": VERSION, "cycles": cycles}, indent=2) + "\n")
