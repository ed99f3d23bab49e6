"""Shapes that a model computes, and the rules of RESHAPE. Every stored shape here is stale."""

import itertools

import numpy as np
import pytest

import tilemac as tm
from tilemac.frontends.tflite.folding import FOLDS

from .builder import litert

INT32, INT64 = 2, 4
LIST, TABLE = [7, -9, 4, 12], [[1, 2, 3], [4, 5, 6]]


def computed(build, op, inputs, table=None, rank=1, dtype="int32", **options):
    inputs = [x if hasattr(x, "scale") else build.integers(x) for x in inputs]
    return build.operator(op, inputs, build.tensor([1] * rank, dtype=dtype), table, **options)


@pytest.fixture
def folds_as_litert(build, save, device):
    def check(*outputs):
        data = build.finish(*outputs)
        network = tm.load_model(save(data), device=device)
        ours, theirs = network.run(build.samples), litert(data, build.samples)
        for name, expected in theirs.items():
            np.testing.assert_array_equal(ours[name], expected, name, strict=True)
        assert network.placement == ()

    return check


def test_each_fold(build, folds_as_litert):
    x = build.conv(build.input((1, 5, 6, 2)), 3, stride=(2, 1))
    binary = "ADD", "SUB", "MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM"
    outputs = [computed(build, op, [LIST, [divisor]]) for op in binary for divisor in (4, -2)]
    outputs += [
        computed(build, "SHAPE", [x], "Shape", outType=INT32),
        computed(build, "SHAPE", [x], "Shape", dtype="int64", outType=INT64),
        computed(build, "RANK", [x]),
        computed(build, "CAST", [LIST], dtype="int64"),
        computed(build, "PACK", [LIST, LIST[::-1]], "Pack", valuesCount=2, axis=-1),
        computed(build, "CONCATENATION", [TABLE, TABLE], "Concatenation", axis=1),
        computed(build, "SLICE", [TABLE, [1, 2], [1, -1]], rank=2),
        computed(build, "GATHER", [TABLE, [2, 0]], "Gather", axis=1),
        computed(build, "GATHER", [LIST, 2], "Gather"),
        computed(build, "REDUCE_PROD", [TABLE, [-1]], "Reducer", keepDims=True),
        computed(build, "REDUCE_PROD", [LIST, 0], "Reducer"),
        computed(build, "RESHAPE", [TABLE, [-1]]),
        computed(build, "EXPAND_DIMS", [LIST, 0]),
        computed(build, "SQUEEZE", [[LIST]], "Squeeze"),
        computed(build, "UNPACK", [TABLE], "Unpack", num=3, axis=1),
    ]
    outputs += [build.tensor([1], dtype="int32") for _ in range(2)]
    build.graph.operators[-1].outputs = [output.index for output in outputs[-3:]]
    folds_as_litert(
        *outputs, computed(build, "STRIDED_SLICE", [LIST, [0], [2], [1]], "StridedSlice")
    )
    assert len({code.builtinCode for code in build.model.operatorCodes}) == len(FOLDS) + 1


def test_strided_slices(build, folds_as_litert):
    outputs = []
    for begin, end, stride in [(1, 3, 1), (-3, 9, 2), (-1, 0, -1), (3, -9, -2)]:
        for masks in itertools.product((0, 1), repeat=4):
            names = "beginMask", "endMask", "shrinkAxisMask", "newAxisMask"
            options = dict(zip(names, masks, strict=True))
            if stride > 0 or not options["shrinkAxisMask"]:
                inputs = [LIST, [begin], [end], [stride]]
                outputs.append(computed(build, "STRIDED_SLICE", inputs, "StridedSlice", **options))
    folds_as_litert(*outputs)


def test_a_flatten_as_keras_writes_it_for_an_open_batch(build, same_as_litert):
    x = build.conv(build.input((3, 4, 4, 2)), 5)
    build.graph.tensors[x.index].shape = [1, 4, 4, 5]
    shape = computed(build, "SHAPE", [x], "Shape", outType=INT32)
    slice_of = [shape, [0], [1], [1]]
    batch = computed(build, "STRIDED_SLICE", slice_of, "StridedSlice", rank=0, shrinkAxisMask=1)
    target = computed(build, "PACK", [batch, -1, 2], "Pack", valuesCount=3)
    y = build.operator("RESHAPE", [x, target], build.like(x, (1, 1, 2)))
    build.graph.tensors[y.index].shapeSignature = [-1, -1, 2]
    network = same_as_litert(build, y)
    assert network.outputs[0].shape == (3, 40, 2)
    assert [step.op for step in network.placement] == ["CONV_2D", "RESHAPE"]


def test_a_stored_shape_of_the_right_size_is_not_believed(build, same_as_litert):
    x, y = build.input((2, 3, 4)), build.input((6, 4))
    shape = computed(build, "SHAPE", [y], "Shape", outType=INT32)
    same_as_litert(build, build.operator("RESHAPE", [x, shape], build.like(x, (4, 6))))


def test_where_reshape_finds_its_shape(build, same_as_litert):
    x, one = build.input((2, 3, 4)), build.input((1, 1))

    def reshape(*inputs, **options):
        return build.operator("RESHAPE", inputs, build.like(x, (1,)), "Reshape", **options)

    same_as_litert(
        build,
        reshape(x, build.integers([4, 6]), newShape=[6, 4]),
        reshape(x, build.integers([[4, 6]]), newShape=[6, 4]),
        reshape(one, newShape=[0]),
        reshape(one),
        reshape(one, build.integers([]), newShape=[1, 1, 1]),
    )


def test_a_shape_that_depends_on_an_input_is_left_to_litert(build, same_as_litert):
    x, shape = build.input((2, 3, 4)), build.input((2,), dtype="int32", sample=[4, 6])
    y = build.operator("RESHAPE", [x, shape], build.like(x, (6, 4)))
    network = same_as_litert(build, build.binary("ADD", y, y), host=["RESHAPE", "ADD"])
    assert network.outputs[0].shape is None
    [result] = network.run(build.samples | {"t1": [12, 2]}).values()
    assert result.shape == (12, 2)
    with pytest.raises(ValueError, match="LiteRT cannot run RESHAPE on these inputs"):
        network.run(build.samples | {"t1": [5, 5]})
    assert network.run(build.samples)["t3"].shape == (4, 6)


@pytest.mark.parametrize(
    ("op", "inputs", "reason"),
    [
        ("FLOOR_DIV", [LIST, [0]], "it divides by zero"),
        ("GATHER", [LIST, [4]], "its constants do not fit it"),
        ("SLICE", [LIST, [3], [2]], "it takes 2 from 3 of 4"),
    ],
)
def test_a_fold_that_fails_is_named(build, refused, op, inputs, reason):
    refused(build, computed(build, op, inputs), f"{op} .*{reason}")
