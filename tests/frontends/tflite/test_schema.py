"""Each field of the file means what it means to LiteRT, or is refused by name."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import tilemac as tm
from tilemac.frontends.tflite import flatbuffer
from tilemac.loading import read_model

from .builder import litert


@pytest.mark.parametrize("unset", ["builtinCode", "deprecatedBuiltinCode"])
def test_an_operator_code_in_either_field(build, same_as_litert, unset):
    x = build.input((40,))
    y = build.binary("MUL", x, x)
    setattr(build.model.operatorCodes[0], unset, 0)
    assert same_as_litert(build, y).placement[0].op == "MUL"


def test_another_version_of_the_schema(build, refused):
    build.model.version = 4
    refused(build, build.input((4,)), "has schema version 4, and not 3")


def test_options_of_another_operator_are_ignored(build, same_as_litert):
    x = build.input((200,))
    y = build.operator("ADD", [x, x], build.like(x, x.shape), "Mul", activation="RELU")
    same_as_litert(build, y)


@pytest.mark.parametrize(("table", "count"), sorted(set(flatbuffer._OPTION_TABLES.values())))
def test_every_option_is_read_or_has_no_bearing(table, count):
    fields = [name[0].upper() + name[1:] for name in vars(getattr(schema, f"{table}T")())]
    idle = {"DepthMultiplier", "ValuesCount", "Num", "NumSplits", "OutputType", "QuantizedBiasType"}
    # The schema's new_height and new_width are deprecated, and keep their places.
    assert len(fields) + (2 if table == "ResizeBilinearOptions" else 0) >= count
    assert set(fields[:count]) <= {*flatbuffer._OPTIONS, *flatbuffer._LISTS, *idle}


def test_options_with_no_bearing_on_eight_bits(build, same_as_litert):
    x = build.conv(build.input((1, 5, 5, 3)), 6, depthwise=True)
    y = build.dense(build.binary("ADD", x, x), 7)
    depthwise, add, dense = (operator.builtinOptions for operator in build.graph.operators)
    depthwise.depthMultiplier, add.potScaleInt16, dense.asymmetricQuantizeInputs = 0, False, True
    dense.quantizedBiasType = schema.TensorType.INT32
    same_as_litert(build, y)


def test_an_option_newer_than_the_reader(build, refused):
    y = build.dense(build.input((1, 4)), 4)
    build.graph.operators[0].builtinOptions.quantSpec = [1]
    refused(build, y, "FULLY_CONNECTED 't3': it sets field 5 of FullyConnectedOptions")


def test_an_unknown_padding(build, refused):
    y = build.conv(build.input((1, 4, 4, 2)), 2)
    build.graph.operators[0].builtinOptions.padding = 2
    refused(build, y, "its padding is Padding_2")


@pytest.mark.parametrize("op", ["ADD", "FULLY_CONNECTED"])
@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"sparsity": schema.SparsityParametersT()}, "'t1' is sparse"),
        ({"isVariable": True, "buffer": 0}, "'t1' is a variable"),
        ({"isVariable": True}, "'t1' is a variable"),
        ({"externalBuffer": 1, "buffer": 0}, "'t1' is in an external buffer"),
        ({"type": schema.TensorType.INT4}, "'t1' is int4"),
        ({"type": 19}, "'t1' is tensortype_19"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_constants_that_are_stored_otherwise(build, refused, op, fields, reason):
    x = build.input((4, 4))
    y = build.binary(op, x, build.constant((4,))) if op == "ADD" else build.dense(x, 4)
    vars(build.graph.tensors[1]).update(fields)
    refused(build, y, reason)


@pytest.mark.parametrize(
    ("tensor", "fields", "reason"),
    [
        (1, {"detailsType": 1, "details": schema.CustomQuantizationT()}, "custom quantisation"),
        (1, {"detailsType": 2, "details": schema.BlockwiseQuantizationT()}, "blockwise quant"),
        (1, {"zeroPoint": [0, 0]}, "4 scales and 2 zero points"),
        (1, {"zeroPoint": [0, 0, 1, 0]}, "a zero point other than 0"),
        (1, {"quantizedDimension": 1}, "4 scales on axis 1"),
        (0, {"scale": [1, 2, 3, 4], "zeroPoint": [0] * 4}, "a scale for each channel"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_quantisation_that_is_not_supported(build, refused, tensor, fields, reason):
    y = build.dense(build.input((4, 4)), 4)
    vars(build.graph.tensors[tensor].quantization).update(fields)
    refused(build, y, reason)


def test_a_filter_of_the_other_type(either, refused):
    y = either.conv(either.input((1, 4, 4, 2)), 2, per_channel=False)
    weights = either.graph.tensors[1]
    weights.type = schema.TensorType.INT8 + schema.TensorType.UINT8 - weights.type
    weights.quantization.zeroPoint = [0]
    refused(either, y, f"its filter is u?int8, and its input {either.dtype}")


@pytest.mark.parametrize("depthwise", [False, True])
def test_a_convolutions_bias_with_a_zero_point(either, refused, depthwise):
    y = either.conv(either.input((1, 4, 4, 2)), 2, depthwise=depthwise, per_channel=False)
    either.graph.tensors[2].quantization.zeroPoint = [700]
    with pytest.raises(RuntimeError, match="zero_point"):
        litert(either.finish(y), either.samples)
    refused(either, y, "its bias has a zero point other than 0")


def with_a_bias_on_another_scale(build):
    y = build.dense(build.input((1, 4)), 4, per_channel=False)
    build.graph.tensors[2].quantization.scale = [1.0]
    return y


def with_a_softmax_on_another_scale(build):
    x = build.input((1, 4))
    return build.operator("SOFTMAX", [x], build.tensor(x.shape, 1 / 128, 0), "Softmax", beta=1)


def with_a_fill_on_another_scale(build):
    x, fill = build.input((1, 4)), build.tensor((), 1.0, 0, values=5)
    inputs = [x, build.integers([(0, 0), (1, 1)]), fill]
    return build.operator("PADV2", inputs, build.like(x, (1, 6)))


def with_an_input_too_many(build):
    x = build.input((1, 4))
    return build.operator("ADD", [x, x, x], build.like(x, x.shape), "Add")


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (with_a_bias_on_another_scale, "its bias has the scale 1, and its sums"),
        (with_a_softmax_on_another_scale, "do not span 0 to 1"),
        (with_a_fill_on_another_scale, "its fill value's scale or zero point is not its output's"),
        (with_an_input_too_many, "it has 3 inputs"),
    ],
)
def test_what_litert_refuses_gets_no_answer(build, refused, make, reason):
    y = make(build)
    with pytest.raises(RuntimeError):
        litert(build.finish(y), build.samples)
    refused(build, y, reason)


def test_buffers_after_the_flatbuffer(build, save, device):
    y = build.dense(build.input((3, 4)), 4)
    expected = litert(build.finish(y), build.samples)
    _, weights, bias = build.model.buffers
    tail = weights.data.tobytes()
    weights.data, weights.offset, weights.size = None, 4096, len(tail)
    bias.offset, bias.size = 4096, 16  # Its own data comes first.
    data = build.finish(y).ljust(4096, b"\0") + tail
    np.testing.assert_equal(litert(data, build.samples), expected)
    np.testing.assert_equal(tm.load_model(save(data), device=device).run(build.samples), expected)
    with pytest.raises(ValueError, match="is truncated"):
        read_model(save(data[:-1]))


def test_a_signature_that_does_not_run_is_named(build, same_as_litert):
    y = build.dense(build.input((8, 4)), 4)
    build.model.subgraphs.append(build.graph)
    build.model.signatureDefs = [schema.SignatureDefT(), schema.SignatureDefT()]
    for number, signature in enumerate(build.model.signatureDefs):
        signature.signatureKey, signature.subgraphIndex = ["encode", "decode"][number], number
    with pytest.warns(UserWarning, match=r"only the first subgraph .* signatures 'decode'$"):
        same_as_litert(build, y)


def test_a_vector_of_more_tables_than_the_file_has_bytes(build, save):
    data = bytearray(build.finish(build.input((4,))))
    graph = schema.Model.GetRootAs(data).Subgraphs(0)._tab
    length = graph.Vector(graph.Offset(4)) - 4
    flatbuffers.encode.Write(flatbuffers.packer.uint32, data, length, 2**31)
    with pytest.raises(ValueError, match="is truncated or damaged"):
        read_model(save(data))
