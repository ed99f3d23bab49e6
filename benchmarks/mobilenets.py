"""Depthwise networks of any width and image size, as TFLite files with random weights."""

import numpy as np

from tests.frontends.tflite.builder import Builder

#: Output channels and stride.
_V1 = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5]
_V1 += [(1024, 2), (1024, 1)]
#: Expansion, kernel size, output channels, repeats, and the first one's stride.
_V2 = [(1, 3, 16, 1, 1), (6, 3, 24, 2, 2), (6, 3, 32, 3, 2), (6, 3, 64, 4, 2)]
_V2 += [(6, 3, 96, 3, 1), (6, 3, 160, 3, 2), (6, 3, 320, 1, 1)]
_MNASNET = [(1, 3, 16, 1, 1), (3, 3, 24, 3, 2), (3, 5, 40, 3, 2), (6, 5, 80, 3, 2)]
_MNASNET += [(6, 3, 96, 2, 1), (6, 5, 192, 4, 2), (6, 3, 320, 1, 1)]
_CLASSES = 10


def network(family: str, width: float, side: int) -> bytes:
    """`family` is MobileNetV1, MobileNetV2 or MnasNet. `width` multiplies the channels."""
    build, relu = Builder(np.random.default_rng(0)), {"activation": "RELU6"}

    def scaled(channels: int) -> int:
        return max(8, round(channels * width / 8) * 8)

    def depthwise(x, taps: int, stride: int):  # type: ignore[no-untyped-def]
        return build.conv(x, x.shape[3], (taps,) * 2, depthwise=True, stride=(stride,) * 2, **relu)

    x = build.conv(build.input((1, side, side, 3)), scaled(32), stride=(2, 2), **relu)
    if family == "MobileNetV1":
        for channels, stride in _V1:
            x = build.conv(depthwise(x, 3, stride), scaled(channels), (1, 1), **relu)
    else:
        stages = {"MobileNetV2": _V2, "MnasNet": _MNASNET}[family]
        for expansion, taps, channels, repeats, first in stages:
            for stride in first, *[1] * (repeats - 1):
                y = build.conv(x, expansion * x.shape[3], (1, 1), **relu) if expansion > 1 else x
                y = build.conv(depthwise(y, taps, stride), scaled(channels), (1, 1))
                x = build.binary("ADD", x, y) if x.shape == y.shape else y
        x = build.conv(x, 1280, (1, 1), **relu)
    x = build.pool("AVERAGE_POOL_2D", x, x.shape[1:3], (1, 1))
    return build.finish(build.softmax(build.dense(x, _CLASSES)))
