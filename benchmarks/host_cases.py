"""`host_cases.py [--unchecked] CASE [ARGUMENT...]`: the CPU seconds of some work on `model`.

It is a script of its own, so that it also runs on an older tilemac. The work is timed once, in a
new process, so compiling is inside and importing is not. Then its result is checked,
unless the first argument is `--unchecked`.
"""

import contextlib
import sys
import time

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import tilemac as tm

RNG = np.random.default_rng(0)


@contextlib.contextmanager
def timed():
    start = time.process_time()
    yield
    print(time.process_time() - start)


def batch(device, products, side):
    a, b = RNG.integers(-128, 128, (2, int(products), int(side), int(side)), np.int8)
    device.matmul(a[0], b[0])
    with timed():
        result = device.matmul(a, b)
    yield result, a.astype(np.int32) @ b


def convolution(device, side, channels, groups):
    side, channels, groups = map(int, (side, channels, groups))
    x = RNG.standard_normal((1, side, side, channels), np.float32)
    w = RNG.standard_normal((3, 3, channels // groups, channels), np.float32)
    tm.conv2d(x[:, :3, :3], w, groups=groups, device=device)
    with timed():
        result = tm.conv2d(x, w, padding=1, groups=groups, device=device)
    windows = sliding_window_view(np.pad(x[0], ((1, 1), (1, 1), (0, 0))), (3, 3), (0, 1))
    windows = windows.reshape(side, side, groups, -1, 3, 3).astype(np.float64)
    filters = w.reshape(3, 3, channels // groups, groups, -1)
    expected = np.einsum("hwgiyx,yxigo->hwgo", windows, filters, optimize=True)
    yield result, expected.reshape(result.shape)


def network(device, path):
    import onnxruntime

    import tilemac.frontends.onnx  # noqa: F401

    onnxruntime.set_default_logger_severity(3)
    peer = onnxruntime.InferenceSession(path)
    feeds = {it.name: RNG.uniform(-1, 1, it.shape).astype(np.float32) for it in peer.get_inputs()}
    with timed():
        outputs = tm.load_model(path, device=device).run(feeds)
    for name, values in outputs.items():
        yield values, peer.run([name], feeds)[0]


if __name__ == "__main__":
    cases = {case.__name__: case for case in (batch, convolution, network)}
    checked = sys.argv[1] != "--unchecked"
    case, *arguments = sys.argv[1 if checked else 2 :]
    with tm.open("model") as opened:
        for found, wanted in cases[case](opened, *arguments):
            if checked:
                np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-4)
