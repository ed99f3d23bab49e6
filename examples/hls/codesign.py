"""Co-design: a two-layer classifier, first with two steps on the host, then with both in hardware.

docs/tour/codesign.md walks through it.
"""

import numpy as np
from gelu import gelu

import tilemac as tm
from tilemac_hw import hls

CLASSES = 10


@hls.function(ii=1)
def activate(total: hls.Int(24)) -> hls.Int(8, overflow="sat"):
    """From a first-layer sum, in which 2**14 stands for 1.0, to its GELU, in which 16 does."""
    return gelu(hls.Int(16, overflow="sat")(total >> 6)) >> 4


@hls.function(ii=CLASSES)
def best_class(scores: hls.Array(hls.Int(24), CLASSES)) -> hls.UInt(4):
    best, top = 0, hls.Int(24).min
    for number, score in enumerate(scores):
        if score > top:
            best, top = number, score
    return best


def on_the_host(device, x, w1, w2):
    """Returns the classes, and each array that crossed between host and device."""
    sums = np.asarray(x @ w1)
    hidden = np.vectorize(activate, otypes=[np.int8])(sums)
    scores = np.asarray(device.asarray(hidden) @ w2)
    return scores.argmax(axis=1), [sums, hidden, scores]


def in_hardware(device, x, w1, w2):
    hidden = device.matmul(x, w1, unit=activate)
    classes = np.asarray(device.matmul(hidden, w2, unit=best_class))
    return classes[:, 0], [classes]


def main():
    rng = np.random.default_rng(0)
    shapes = (64, 32), (32, 64), (64, CLASSES)
    arrays = [rng.integers(-128, 128, shape, dtype=np.int8) for shape in shapes]
    answers = []
    print(f"{'':12} {'cycles':>7} {'bytes on the bus':>17} {'bytes to and from the host':>27}")
    for run, units in (on_the_host, []), (in_hardware, [activate, best_class]):
        with tm.open("sim", config="tiny", units=units) as device:
            operands = [device.asarray(array) for array in arrays]
            with device.profile() as profile:
                classes, crossed = run(device, *operands)
        bus, link = profile.bytes_read + profile.bytes_written, sum(a.nbytes for a in crossed)
        print(f"{run.__name__:12} {profile.cycles:7,} {bus:17,} {link:27,}")
        answers.append(classes)
    assert np.array_equal(*answers)


if __name__ == "__main__":
    main()
