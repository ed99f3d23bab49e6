"""The sources of the pinned files, which are version 1 and must never be made again."""

from pathlib import Path

import numpy as np

KERNEL = Path(__file__).with_name("kernel-v1.tmc")
MODEL = Path(__file__).with_name("model-v1.tmc")

DENSE = """\
.buffer x 8x20xi8
.buffer w 20x6xi8
.buffer y 9x6xi8
%x = load x[0, 8x20xi8]
%w = load w[0, 20x6xi8]
%sums = dot %x, %w
%y = map i8 %sums, shift=7, rounding=floor, low=0
store y[0, 8x6xi8], %y
"""
X = (np.arange(160).reshape(8, 20) * 37).astype(np.int8)
W = (np.arange(120).reshape(20, 6) * 91).astype(np.int8)
#: The last row is not stored, so it keeps the -1 that tests put there.
Y = np.vstack([np.clip(X.astype(int) @ W >> 7, 0, 127), [-1] * 6])

IMAGE = np.linspace(-3, 3, 108, dtype=np.float32).reshape(1, 6, 6, 3)


def every_kind_of_node(build):
    image = build.input(IMAGE.shape, dtype="float32", sample=IMAGE)
    x = build.operator("QUANTIZE", [image], build.tensor(image.shape, 0.05))
    x = build.conv(build.pad(x, [(0, 0), (0, 1), (1, 0), (0, 0)]), 4, activation="RELU6")
    x = build.binary("MUL", x, build.operator("LOGISTIC", [x], build.probabilities(x)))
    parts = [build.pool(op, x, (3, 3), (3, 3), "SAME") for op in ("MAX_POOL_2D", "AVERAGE_POOL_2D")]
    x = build.operator("CONCATENATION", parts, build.like(x, (1, 3, 3, 8)), "Concatenation", axis=3)
    x = build.operator("TRANSPOSE", [x, build.integers([0, 2, 1, 3])], build.like(x, x.shape))
    x = build.dense(build.reshape(x, (1, 72)), 10)
    return build.finish(x, build.dense(build.softmax(x), 4))
