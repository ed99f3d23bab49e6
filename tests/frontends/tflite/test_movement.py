"""Slices, stacks, resizes and extremes run on the device, with LiteRT's bytes."""

import itertools

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import tilemac as tm

from .builder import Builder


@pytest.fixture(params=["int8", "uint8", "int16"])
def any_width(request, rng):
    return Builder(rng, request.param)


def strided_slice(build, x, begin, end, stride, **masks):
    inputs = [x, *map(build.integers, (begin, end, stride))]
    return build.operator("STRIDED_SLICE", inputs, build.like(x, (1,)), "StridedSlice", **masks)


def slices(build):
    x = build.input((3, 9, 8, 6))
    part = [x, build.integers([1, 2, 0, 1]), build.integers([-1, 4, 8, 3])]
    return [
        strided_slice(build, x, [0, 1, -6, 0], [3, 99, -1, 6], [1, 2, 3, 1]),
        strided_slice(build, x, [2, 7, 0, 5], [0, 0, 0, 0], [-1, -2, 1, -2], endMask=0b1101),
        strided_slice(build, x, [-1, 4], [0, 6], [1, 1], shrinkAxisMask=1, beginMask=2),
        strided_slice(build, x, [0, 0, 2], [0, 0, 5], [1, 1, 1], ellipsisMask=1, newAxisMask=2),
        build.operator("SLICE", part, build.like(x, (2, 4, 8, 3))),
    ]


def splits(build):
    x, outputs = build.input((4, 6, 9)), []

    def add(op, inputs, count, table, **options):
        parts = [build.like(x, (1,)) for _ in range(count)]
        outputs.extend(build.operator(op, inputs, parts, table, **options))
        return parts

    add("SPLIT", [build.integers(-1), x], 3, "Split", numSplits=3)
    add("SPLIT_V", [x, build.integers([1, -1, 2]), build.integers(1)], 3, "SplitV", numSplits=3)
    for axis in 0, -1:
        count = x.shape[axis]
        parts = add("UNPACK", [x], count, "Unpack", num=count, axis=axis)
        add("PACK", [*parts[::-1], parts[0]], 1, "Pack", valuesCount=count + 1, axis=~axis)
    add("GATHER", [x, build.integers([[5, 0, 0], [1, 2, 4]])], 1, "Gather", axis=1)
    return outputs


def resize(build, op, x, size, corners=False, centres=False):
    y = build.like(x, (x.shape[0], *size, x.shape[3]))
    table = op.title().replace("_", "")
    options = {"alignCorners": corners, "halfPixelCenters": centres}
    return build.operator(op, [x, build.integers(size)], y, table, **options)


def resizes(build, op, sizes):
    x, modes = build.input((2, 5, 6, 3)), [(False, False), (True, False), (False, True)]
    return [resize(build, op, x, size, *mode) for size, mode in itertools.product(sizes, modes)]


def extremes(build):
    x, outputs = build.input((3, 20, 7)), []
    for kind in "MAX", "MIN":
        for shape in x.shape, (7,), (20, 1):
            other = build.input(shape, x.scale, x.zero)
            outputs.append(build.operator(f"{kind}IMUM", [x, other], build.like(x, x.shape)))
        for axes, keep in ([-1], False), ([0, 2], True):
            inputs, y = [x, build.integers(axes)], build.like(x, (1,))
            outputs.append(build.operator(f"REDUCE_{kind}", inputs, y, "Reducer", keepDims=keep))
    return outputs


def arg(build, op, x, axis, dtype="int64"):
    y, kind = build.tensor((1,), dtype=dtype), getattr(schema.TensorType, dtype.upper())
    table = op.title().replace("_", "")
    return build.operator(op, [x, build.integers([axis])], y, table, outputType=kind)


@pytest.mark.parametrize("make", [slices, splits, extremes], ids=lambda make: make.__name__)
def test_each_width(any_width, same_as_litert, make):
    same_as_litert(any_width, *make(any_width))


def test_resize_nearest(any_width, same_as_litert):
    sizes = [(10, 18), (7, 11), (3, 2), (5, 6)]
    same_as_litert(any_width, *resizes(any_width, "RESIZE_NEAREST_NEIGHBOR", sizes))


def test_resize_bilinear(build, same_as_litert):
    sizes = [(10, 24), (7, 11), (3, 2), (5, 12), (15, 6), (1, 1)]
    same_as_litert(build, *resizes(build, "RESIZE_BILINEAR", sizes))


def test_resize_bilinear_of_uint8_is_on_the_host_only_if_its_floats_round(rng, same_as_litert):
    build = Builder(rng, "uint8")
    x, point = build.input((1, 5, 3, 4)), build.input((1, 1, 1, 40))
    outputs = [
        resize(build, "RESIZE_BILINEAR", x, (10, 12), centres=True),
        resize(build, "RESIZE_BILINEAR", x, (33, 17), corners=True),
        resize(build, "RESIZE_BILINEAR", point, (7, 9), corners=True),
        resize(build, "RESIZE_BILINEAR", x, (7, 10)),
    ]
    network = same_as_litert(build, *outputs, host=["RESIZE_BILINEAR"])
    assert network.placement[-1].where == "host"


@pytest.mark.parametrize("op", ["ARG_MAX", "ARG_MIN"])
def test_the_first_of_equal_extremes_is_found(either, same_as_litert, rng, op):
    ends = np.iinfo(either.dtype)
    x = either.input((9, 30, 21), sample=rng.choice([ends.min, 3, 4, ends.max], (9, 30, 21)))
    long, row = either.input((20, 300)), either.input((1, 1001))
    outputs = [arg(either, op, x, 2), arg(either, op, x, 1, "int32"), arg(either, op, x, -3)]
    same_as_litert(either, *outputs, arg(either, op, long, 1), arg(either, op, row, -1))


TRANSPOSED = [
    ((3, 3), (2, 2)),
    ((4, 4), (2, 2), "SAME", "RELU"),
    ((2, 5), (2, 3), "VALID"),
    ((3, 2), (1, 1), "VALID", "RELU6"),
    ((1, 2), (2, 4)),
]


def test_transpose_conv(any_width, same_as_litert):
    x = any_width.input((2, 4, 5, 6))
    outputs = [any_width.transpose_conv(x, 7, *geometry) for geometry in TRANSPOSED]
    outputs.append(any_width.transpose_conv(x, 3, (3, 3), (2, 2), bias=False))
    same_as_litert(any_width, *outputs)


def test_transpose_conv_multiplies_no_inserted_zero(build, same_as_litert, device):
    y = build.transpose_conv(build.input((1, 6, 6, 8)), 5, (3, 3), (2, 2))
    with device.profile() as profile:
        same_as_litert(build, y)
    assert profile.macs == 6 * 6 * 8 * 5 * 9


@pytest.mark.parametrize(("left", "right"), [(False, False), (True, False), (False, True)])
def test_batch_matmul(build, same_as_litert, left, right):
    a = build.input((2, 3, 20, 5) if left else (2, 3, 5, 20))
    b = build.input((3, 7, 20) if right else (3, 20, 7))
    y = build.tensor((2, 3, 5, 7), a.scale * b.scale * 400)
    options = {"adjX": left, "adjY": right}
    same_as_litert(build, build.operator("BATCH_MATMUL", [a, b], y, "BatchMatMul", **options))


BOARD = tm.Config(
    rows=8, cols=8, bus_bits=64, activation_kib=16, weight_kib=16, parameter_kib=2, lanes=1,
    transpose=False,
)  # fmt: skip


@pytest.mark.parametrize(
    ("uri", "config"),
    [("sim", "default"), ("model", "tiny"), ("model", BOARD)],
    ids=["rtl", "tiny", "board"],
)
def test_a_segmenter_is_one_submission(build, same_as_litert, survives_saving, uri, config):
    x = build.transpose_conv(build.input((1, 3, 4, 5)), 12, (3, 3), (2, 2))
    halves = [build.like(x, (1, 6, 8, 6)) for _ in range(2)]
    build.operator("SPLIT", [build.integers(3), x], halves, "Split", numSplits=2)
    x = build.operator("MAXIMUM", halves, build.like(x, halves[0].shape))
    x = resize(build, "RESIZE_NEAREST_NEIGHBOR", x, (9, 8))
    x = build.softmax(resize(build, "RESIZE_BILINEAR", x, (18, 11), centres=True))
    with tm.open(uri, config=config) as device:
        with device.profile() as profile:
            network = same_as_litert(build, x, arg(build, "ARG_MAX", x, 3), device=device)
        assert profile.submissions == 1
        if config == "tiny":
            survives_saving(network, build.samples)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda b, x: strided_slice(b, x, [0, 9], [1, 10], [1, 1], shrinkAxisMask=2), "not fit"),
        (lambda b, x: strided_slice(b, x, [0], [1], [0]), "step cannot be zero"),
        (lambda b, x: resize(b, "RESIZE_BILINEAR", x, (4, 4), True, True), "both aligned"),
        (lambda b, x: resize(b, "RESIZE_NEAREST_NEIGHBOR", x, (0, 4)), r"its size is \[0, 4\]"),
        (lambda b, x: resize(b, "RESIZE_BILINEAR", x, (10**5, 10**5)), "has over 2,147,483,647"),
        (lambda b, x: arg(b, "ARG_MAX", x, 4), "it names axis 4 of 4"),
    ],
)
def test_what_makes_no_sense_is_refused(build, refused, make, reason):
    refused(build, make(build, build.input((1, 3, 3, 2))), reason)
