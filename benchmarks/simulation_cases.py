"""`simulation_cases.py CASE URI [FILE...]` prints the cycles of some work, and its CPU time.

It is a script of its own, so that it also runs on an older tilemac.
"""

import json
import sys
import time

import numpy as np

import tilemac as tm

LANGUAGE_MODEL = "EleutherAI/pythia-14m"


def timed(device, work):
    """The cycles and the seconds of `work()`, and its result."""
    start = time.process_time()
    with device.profile() as profile:
        result = work()
    return profile.cycles, time.process_time() - start, result


def product(uri, side=512, config="default", runs=3):
    """The quickest of several."""
    a, b = np.random.default_rng(0).integers(-128, 128, (2, side, side), dtype=np.int8)
    with tm.open(uri, config=config) as device:
        found = [timed(device, lambda: device.matmul(a, b)) for _ in range(runs)]
    for *_, result in found:
        np.testing.assert_array_equal(result, a.astype(np.float64) @ b)
    return min(found, key=lambda it: it[1])[:2]


def small_product(uri):
    """What someone who edits the gateware tries first."""
    return product(uri, 16, "tiny", runs=1)


def network(uri, model, example):
    """A run after the first, which compiles. `example` holds an image and its class."""
    image, wanted = (np.load(example)[name] for name in ("image", "wanted"))
    with tm.open(uri) as device:
        loaded = tm.load_model(model, device=device)
        loaded.run({"image": image})
        cycles, seconds, outputs = timed(device, lambda: loaded.run({"image": image}))
    np.testing.assert_equal(outputs["logits"].argmax(), wanted)
    return cycles, seconds


def token(uri):
    """The quickest of three, after two that compile."""
    with tm.open(uri, config="transformer") as device:
        lm = tm.load_language_model(LANGUAGE_MODEL, device=device)
        tokens = lm.generate("The capital of France is", 5, stop_tokens=())
        found = [timed(device, lambda: next(tokens)) for _ in range(5)]
    return min(found[2:], key=lambda it: it[1] / it[0])[:2]


if __name__ == "__main__":
    cases = {case.__name__: case for case in (product, small_product, network, token)}
    print(json.dumps(cases[sys.argv[1]](*sys.argv[2:])))
