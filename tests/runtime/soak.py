"""Many products from four threads on one device. `make soak` runs the full size on `sim`."""

import argparse
import gc
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import tilemac as tm
from tests.conformance.oracle import assert_exact, random_integers

THREADS = 4
SHAPES = [(1, 1, 1), (3, 17, 5), (16, 16, 16), (20, 9, 33)]
#: Every shape in every manner, which fills the caches of compiled programs.
ROUND = 4 * len(SHAPES)
#: The interpreter's own free lists hold a few blocks more or fewer.
SLACK_BLOCKS = 150


def work(device, shared, seed, count, ahead=None):
    """With `ahead`, each product follows one of that array that has not ended."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        (m, n, k), (values, resident) = SHAPES[number % 4], shared[number % 4]
        a, b = random_integers(rng, (m, k)), random_integers(rng, (k, n))
        manner = number // 4 % 4
        running = None if ahead is None else device.matmul(ahead, ahead)
        if manner == 0:
            assert_exact(device.matmul(a, b), a, b)
        elif manner == 1:
            assert_exact(a @ resident, a, values)
        elif manner == 2:
            assert_exact(device.stream().matmul(a, device.asarray(b)), a, b)
        else:
            wide = a.astype(np.int16) << 8 | 1
            assert_exact(wide @ resident, wide, values, np.int64)
        if running is not None:
            np.asarray(running)


def run(device, count):
    rng = np.random.default_rng(count)
    weights = [random_integers(rng, (k, n)) for _, n, k in SHAPES]
    shared = [(values, device.asarray(values)) for values in weights]
    # A product that overlaps another has other commands. Threads may not meet so in a short run.
    for ahead in None, shared[0][1]:
        work(device, shared, 0, ROUND, ahead)
    with ThreadPoolExecutor(THREADS) as pool:
        for future in [pool.submit(work, device, shared, t, count) for t in range(THREADS)]:
            future.result(timeout=3600)


def memory(device):
    """Free bytes on the device, and the blocks that Python has allocated."""
    free = device.info()["free_bytes"]
    gc.collect()
    # The interpreter remembers a few thousand attribute names, and slowly collects them.
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
    return free, sys.getallocatedblocks()


def resident_kib():
    """The process's resident memory, which includes the simulator's."""
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0])


def soak(device, products):
    """Check that all the products are exact and that no memory is lost. Return a summary."""
    free_at_open, _ = memory(device)
    run(device, 2 * ROUND)
    (_, blocks_before), kib_before, start = memory(device), resident_kib(), time.monotonic()
    with device.profile() as profile:
        run(device, products // THREADS)
    (free, blocks), kib = memory(device), resident_kib()
    assert profile.passes >= products
    assert free == free_at_open
    assert blocks - blocks_before < SLACK_BLOCKS
    assert kib - kib_before < 4096
    return (
        f"{products:,} exact products on {device.uri} in {time.monotonic() - start:.0f} s; "
        f"device memory {free_at_open - free:+} bytes, Python {blocks - blocks_before:+} blocks, "
        f"resident memory {kib - kib_before:+} KiB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--products", type=int, default=10_000)
    with tm.open() as device:
        print(soak(device, parser.parse_args().products))
