"""Transformers in each form that exporters and quantisers write, whole on the float lanes."""

import dataclasses
import itertools
import json
import math
import types

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnxruntime import quantization
from typer.testing import CliRunner

import tilemac as tm
from tilemac.cli import app

from .graphs import Graph, expected, floats, integers, load, operators

TOKENS, WIDTH, HEADS = 10, 32, 2
CONTRIB = {"domain": "com.microsoft"}
#: What the host may do: look up embeddings, and work out the mask.
BEFORE_THE_BLOCKS = {"Gather", "Unsqueeze", "GreaterOrEqual", "Cast", "Sub", "Mul"}


class Encoder:
    """A block of BERT, with norms, GELU and attention spelled out in the plainest operators."""

    opset = 14

    def __init__(self, rng, tokens=TOKENS):
        self.g, self.rng = Graph(self.opset), rng
        ids = self.g.input(rng.integers(50, size=(1, tokens)), [1, "tokens"])
        mask = self.g.input(np.int32([np.arange(tokens) < tokens - 3]), [1, "tokens"])
        x = self.g.Gather(floats(rng, 50, WIDTH), ids)
        x = self.norm(x, self.dense(self.attend(x, mask), WIDTH, WIDTH))
        self.norm(x, self.dense(self.gelu(self.dense(x, WIDTH, 48)), 48, WIDTH))
        self.model, self.feeds = self.g.model(), self.g.feeds

    def dense(self, x, depth, columns):
        weights = floats(self.rng, depth, columns, scale=depth**-0.5)
        return self.g.Add(self.g.MatMul(x, weights), floats(self.rng, columns, scale=0.2))

    def gains(self):
        return 1 + floats(self.rng, WIDTH, scale=0.3), floats(self.rng, WIDTH, scale=0.3)

    def norm(self, x, skip):
        g, (weight, bias) = self.g, self.gains()
        x = g.Add(x, skip)
        x = g.Sub(x, g.ReduceMean(x, axes=[-1]))
        variance = g.ReduceMean(g.Pow(x, np.float32(2)), axes=[-1])
        return g.Add(g.Mul(g.Div(x, g.Sqrt(g.Add(variance, np.float32(1e-5)))), weight), bias)

    def gelu(self, x):
        g = self.g
        share = g.Add(g.Erf(g.Div(x, np.float32(math.sqrt(2)))), np.float32(1))
        return g.Mul(g.Mul(x, share), np.float32(0.5))

    def penalties(self, mask):
        g = self.g
        # onnx has no rule for the shape of a GreaterOrEqual before opset 16.
        seen = g.GreaterOrEqual(g.Unsqueeze(mask, [1, 2]), np.int32(1))
        seen = g.Cast(seen, to=TensorProto.FLOAT)
        return g.Mul(g.Sub(np.float32(1), seen), np.float32(-20))

    def attend(self, x, mask):
        g = self.g
        q, k, v = (
            g.Transpose(g.Reshape(self.dense(x, WIDTH, WIDTH), [0, 0, HEADS, -1]), perm=perm)
            for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = g.Add(g.Div(g.MatMul(q, k), np.float32(4)), self.penalties(mask))
        heads = g.MatMul(g.Softmax(scores, axis=-1), v)
        return g.Reshape(g.Transpose(heads, perm=[0, 2, 1, 3]), [0, 0, -1])


class Standard(Encoder):
    """With the standard's single operators."""

    opset = 23

    def norm(self, x, skip):
        return self.g.LayerNormalization(self.g.Add(x, skip), *self.gains())

    def gelu(self, x):
        return self.g.Gelu(x)

    def attend(self, x, mask):
        parts = [self.dense(x, WIDTH, WIDTH) for _ in range(3)]
        tokens = self.g.Shape(mask, start=1)
        square = self.g.Expand(self.penalties(mask), self.g.Concat(tokens, tokens, axis=0))
        return self.g.Attention(*parts, square, q_num_heads=HEADS, kv_num_heads=HEADS)


class Optimised(Encoder):
    """As onnxruntime's optimiser leaves it."""

    def norm(self, x, skip):
        return self.g.SkipLayerNormalization(x, skip, *self.gains(), **CONTRIB)

    def gelu(self, x):
        return self.g.BiasGelu(x, floats(self.rng, 48), **CONTRIB)

    def attend(self, x, mask):
        packed = floats(self.rng, WIDTH, 3 * WIDTH, scale=0.2), floats(self.rng, 3 * WIDTH)
        return self.g.Attention(x, *packed, mask, num_heads=HEADS, **CONTRIB)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self._feeds = iter([feeds])

    def get_next(self):
        return next(self._feeds, None)


def quantised(encoder, how, folder):
    if how == "float":
        return encoder.model
    paths = folder / "float.onnx", folder / "quantised.onnx"
    onnx.save(encoder.model, paths[0])
    options = {"extra_options": {"DefaultTensorType": TensorProto.FLOAT}}
    if how == "dynamic":
        # onnxruntime takes the standard's Attention for its own.
        chosen = ["MatMul", "Gather"] if isinstance(encoder, Standard) else None
        quantization.quantize_dynamic(*paths, chosen, **options)
    else:
        quantization.quantize_static(*paths, Calibration(encoder.feeds), **options)
    return onnx.load(paths[1])


def error_of(network, model, feeds):
    """The norm of the difference from onnxruntime, over that of its result."""
    [theirs], [ours] = expected(model, feeds).values(), network.run(feeds).values()
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


FORMS = [
    *((form, how) for form in (Encoder, Standard, Optimised) for how in ("float", "dynamic")),
    (Encoder, "static"),
    (Standard, "static"),
]


@pytest.mark.parametrize(("form", "how"), FORMS)
def test_a_block_is_one_submission(form, how, rng, lanes, tmp_path):
    encoder = form(rng)
    model = quantised(encoder, how, tmp_path)
    network = load(model, tmp_path, lanes, precision="int8")
    with lanes.profile() as profile:
        assert error_of(network, model, encoder.feeds) < 0.03
    assert profile.submissions == 1
    assert profile.macs == TOKENS * WIDTH * (4 * WIDTH + 2 * 48 + 2 * TOKENS)
    after = itertools.dropwhile(lambda node: node.where == "host", network.placement)
    assert [it.op for it in after if it.where == "host"] == ["DequantizeLinear"] * (how == "static")
    layers = network._runner.check(encoder.feeds)
    assert len(layers) > 10 and not [layer for layer in layers if layer.differing]


@pytest.mark.parametrize("form", [Encoder, Optimised])
def test_the_default_precision_keeps_its_bound(form, rng, lanes, tmp_path):
    encoder = form(rng)
    network = load(encoder.model, tmp_path, lanes)
    assert error_of(network, encoder.model, encoder.feeds) < 1e-6
    assert set(operators(network, "device")) <= {"MatMul", "Attention"}


def test_each_length_gets_a_plan_and_the_host_only_prepares(rng, lanes, tmp_path):
    encoder = Encoder(rng)
    network = load(encoder.model, tmp_path, lanes, precision="int8")
    for tokens in 4, 17:
        assert error_of(network, encoder.model, Encoder(rng, tokens).feeds) < 0.03
        assert set(operators(network, "host")) == BEFORE_THE_BLOCKS


@pytest.mark.parametrize(("stride", "submissions"), [(4, 1), (2, 2)])
def test_a_dynamically_quantised_convolution(stride, submissions, rng, lanes, tmp_path):
    graph = Graph()
    image, filters = graph.input(floats(rng, 1, 3, 8, 8)), floats(rng, 6, 3, 4, 4, scale=0.1)
    x = graph.Conv(image, filters, floats(rng, 6), strides=[stride] * 2)
    graph.MatMul(graph.Tanh(graph.Flatten(x, axis=2)), floats(rng, (4 // stride + 1) ** 2, 5))
    source = types.SimpleNamespace(model=graph.model())
    model = quantised(source, "dynamic", tmp_path)
    network = load(model, tmp_path, lanes, precision="int8")
    with lanes.profile() as profile:
        assert error_of(network, model, graph.feeds) < 0.03
    assert profile.submissions == submissions


def test_a_vector_of_scales_after_a_convolution_goes_along_its_width(rng, lanes, tmp_path):
    """There are as many filters as columns, so the scales could be taken for the filters'."""
    graph = Graph()
    x, scale, zero = graph.DynamicQuantizeLinear(graph.input(floats(rng, 1, 3, 8, 8)), outputs=3)
    sums = graph.ConvInteger(x, integers(rng, 2, 3, 4, 4, dtype=np.uint8), zero, strides=[4, 4])
    scales = graph.Mul(scale, np.float32([0.01, 1]))
    graph.Mul(graph.Cast(sums, to=TensorProto.FLOAT), scales)
    network = load(model := graph.model(), tmp_path, lanes, precision="int8")
    assert error_of(network, model, graph.feeds) < 0.03


def four_bits(graph, rng, form, zero_points):
    """A product of depth 64 by 4-bit weights, in blocks of 32."""
    x, scales = graph.input(floats(rng, 5, 64)), 0.1 + rng.random((24, 2), np.float32)
    if form == "MatMulNBits":
        zeros = [integers(rng, 24, 1, dtype=np.uint8)] * zero_points
        packed, options = integers(rng, 24, 2, 16, dtype=np.uint8), {"K": 64, "N": 24, "bits": 4}
        return graph.MatMulNBits(x, packed, scales, *zeros, block_size=32, **options, **CONTRIB)
    int4 = helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
    values, zeros = (rng.integers(-8, 8, (rows, 24)).astype(int4) for rows in (64, 2))
    steps = scales.T, *[zeros] * zero_points
    return graph.MatMul(x, graph.DequantizeLinear(values, *steps, axis=0, block_size=32))


@pytest.mark.parametrize("zero_points", [False, True])
@pytest.mark.parametrize("form", ["MatMulNBits", "DequantizeLinear"])
def test_4_bit_weights_are_read_packed_where_the_array_takes_them(
    form, zero_points, rng, lanes, tmp_path
):
    graph = Graph(21)
    four_bits(graph, rng, form, zero_points)
    model, results, read = graph.model(), [], []
    for int4 in False, True:
        with tm.open("model", config=dataclasses.replace(lanes.config, int4=int4)) as device:
            network = load(model, tmp_path, device, precision="int8")
            with device.profile() as profile:
                assert error_of(network, model, graph.feeds) < 0.015
            assert profile.submissions == 1 and not operators(network, "host")
            results += network.run(graph.feeds).values()
            read.append(
                sum(len(it.constants) for it in network._runner.latest.stages[0]._loaded.parts)
            )
    assert np.array_equal(*results)
    assert read[0] - read[1] >= 64 * 24 // 2
    assert error_of(load(model, tmp_path, lanes), model, graph.feeds) < 1e-6


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("how", ["float", "dynamic", "static"])
def test_it_is_saved_and_loaded(how, rng, lanes, device, tmp_path):
    encoder = Encoder(rng)
    network = load(quantised(encoder, how, tmp_path), tmp_path, lanes, precision="int8")
    options = "--precision", "int8", "--config", "transformer", "-o", tmp_path / "net.tmc"
    shapes = (f"--arg={name}=1x{TOKENS}" for name in encoder.feeds)
    command("compile", tmp_path / "model.onnx", *options, *shapes)
    program = tm.load_program(tmp_path / "net.tmc", device=lanes)
    with lanes.profile() as profile:
        outputs = program.run(encoder.feeds)
    assert program.precompiled and profile.submissions == 1
    np.testing.assert_equal(outputs, network.run(encoder.feeds))
    with pytest.raises(tm.CompileError, match="float_lanes"):
        tm.load_program(tmp_path / "net.tmc", device=device)


def test_the_report_says_what_float_lanes_would_save(rng, tmp_path):
    encoder = Encoder(rng)
    onnx.save(encoder.model, tmp_path / "model.onnx")
    np.savez(tmp_path / "inputs.npz", **encoder.feeds)
    run = "run", tmp_path / "model.onnx", tmp_path / "inputs.npz", "--device", "model"
    assert "would cut the round trips from 8 to 1, and the host's" in command(*run, "--no-layers")
    saving = json.loads(command(*run, "--json", "--no-layers"))["with_float_lanes"]
    report = json.loads(
        command(*run, "--json", "--config=transformer", "--precision=int8", "--check")
    )
    assert report["with_float_lanes"] is None
    assert saving["host_steps"][1] == sum(it["where"] == "host" for it in report["layers"])


def test_the_rtl_gives_the_models_bits(rng, lanes, tmp_path):
    encoder = Encoder(rng)
    with tm.open("sim", config="transformer") as rtl:
        results = [
            load(encoder.model, tmp_path, it, precision="int8").run(encoder.feeds)
            for it in (lanes, rtl)
        ]
    np.testing.assert_equal(*results)
