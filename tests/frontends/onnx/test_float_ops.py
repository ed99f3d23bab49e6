"""Each operator that the float lanes take, and each fused one, against onnxruntime."""

import numpy as np
import pytest
from onnx import TensorProto

import tilemac as tm
from tilemac.frontends.onnx.float_ops import LOWERINGS
from tilemac.frontends.onnx.ops import FUSED

from .graphs import Graph, expected, floats, integers, load, operators

F, CONTRIB = np.float32, {"domain": "com.microsoft"}
_rng = np.random.default_rng(0)
ROW, MATRIX, PACKED = floats(_rng, 16), floats(_rng, 16, 8), floats(_rng, 16, 48, scale=0.3)
BYTES, BIAS = integers(_rng, 16, 48, dtype=np.uint8), floats(_rng, 48)
ANGLES = np.cos(floats(_rng, 9, 4)), np.sin(floats(_rng, 9, 4))
SEEN = np.int32([[1, 1, 0], [1, 1, 1]])


def positive(g, x):
    return g.Add(g.Abs(x), F(0.1))


def as_float(g, x):
    return g.Cast(x, to=TensorProto.FLOAT)


def unary(op, **options):
    return lambda g, x, y: getattr(g, op)(x, **options)


def binary(op):
    return lambda g, x, y: getattr(g, op)(x, g.ReduceMax(y, [1]))


def comparison(op):
    return lambda g, x, y: g.Where(getattr(g, op)(g.Relu(x), g.Relu(y)), x, F(7))


#: Each is given the graph and two inputs of [2, 3, 16].
EXACT = {
    **{
        op: unary(op)
        for op in [
            "Neg",
            "Abs",
            "Relu",
            "Exp",
            "Erf",
            "Tanh",
            "Sigmoid",
            "Gelu",
            "Identity",
            "Dropout",
        ]
    },
    **{op: unary(op, axis=1) for op in ("Softmax", "LogSoftmax", "Flatten")},
    **{op: binary(op) for op in ["Add", "Sub", "Mul", "Div", "Min", "Max", "Sum"]},
    **{op: comparison(op) for op in ["Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"]},
    **{
        op: lambda g, x, y, op=op: getattr(g, op)(positive(g, x))
        for op in ("Sqrt", "Log", "Reciprocal")
    },
    **{
        op: lambda g, x, y, op=op: getattr(g, op)(x, [0, -1], keepdims=0)
        for op in ("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin")
    },
    **{f"Pow {n}": lambda g, x, y, n=n: g.Pow(positive(g, x), F(n)) for n in (3, -0.5, -2)},
    "tanh Gelu": unary("Gelu", approximate="tanh"),
    "logic": lambda g, x, y: as_float(
        g, g.Or(g.And(g.Less(x, y), g.Not(g.Less(x, F(0)))), g.IsNaN(g.Log(y)))
    ),
    "to bool": lambda g, x, y: g.CastLike(g.Cast(g.Relu(x), to=TensorProto.BOOL), y),
    "a bool result": lambda g, x, y: g.Less(x, y),
    "constants fold": lambda g, x, y: g.Add(g.Add(g.Div(g.Mul(x, F(3)), F(7)), F(1)), F(-2)),
    "a tiny term stays": lambda g, x, y: g.Log(g.Add(g.Add(g.Clip(x, F(-1)), F(1)), F(1e-9))),
    "Softplus": lambda g, x, y: g.Tanh(g.Div(g.Softplus(g.Mul(x, F(99))), F(99))),
    "Clip": lambda g, x, y: g.Clip(x, F(-0.5), F(1)),
    "LayerNormalization": lambda g, x, y: g.LayerNormalization(x, ROW, -ROW, epsilon=0.1),
    "RMSNormalization": lambda g, x, y: g.RMSNormalization(x, np.tile(ROW, (3, 1)), axis=1),
    "by its function": lambda g, x, y: g.HardSwish(g.Neg(x)),
    "views": lambda g, x, y: g.Squeeze(g.Unsqueeze(g.Transpose(g.Reshape(x, [6, -1])), [1]), [1]),
    "Expand": lambda g, x, y: g.Expand(x, [2, 1, 1, 1]),
    "Slice": lambda g, x, y: g.Slice(x, [1, -2], [99, -99], [1, 2], [1, -3]),
    "Split": lambda g, x, y: g.Concat(*g.Split(x, [5, 11], axis=2, outputs=2)[::-1], y, axis=-1),
    "Gather": lambda g, x, y: g.Gather(x, -1, axis=1),
    "outer product": lambda g, x, y: g.MatMul(g.Reshape(x, [-1, 1]), g.Reshape(y, [1, -1])),
    "quantised by channel": lambda g, x, y: g.DequantizeLinear(
        g.QuantizeLinear(g.Neg(x), *(steps := (F([0.5, 0.25, 2]), np.uint8([3, 128, 200])))), *steps
    ),
    "contrib Gelu": unary("Gelu", **CONTRIB),
    "QuickGelu": unary("QuickGelu", alpha=1.5, **CONTRIB),
    "BiasGelu": lambda g, x, y: g.BiasGelu(x, ROW, **CONTRIB),
    "FastGelu": lambda g, x, y: g.FastGelu(x, ROW, **CONTRIB),
    "SimplifiedLayerNormalization": lambda g, x, y: g.SimplifiedLayerNormalization(x, ROW),
    "SkipLayerNormalization": lambda g, x, y: g.Mul(
        *g.SkipLayerNormalization(x, y, ROW, -ROW, ROW * 2, outputs=4, **CONTRIB)[::3]
    ),
    "SkipSimplifiedLayerNormalization": lambda g, x, y: g.SkipSimplifiedLayerNormalization(
        x, y, ROW, epsilon=0.1, **CONTRIB
    ),
    "RotaryEmbedding": lambda g, x, y: g.RotaryEmbedding(
        g.Neg(x), *ANGLES, [[0, 1, 2], [8, 4, 5]], num_heads=2
    ),
    "contrib RotaryEmbedding": lambda g, x, y: g.RotaryEmbedding(
        x, [4], *ANGLES, interleaved=1, **CONTRIB
    ),
    "EmbedLayerNormalization": lambda g, x, y: g.Add(
        g.EmbedLayerNormalization(
            g.input(SEEN * 5),
            SEEN,
            MATRIX.T,
            PACKED.T,
            PACKED.T[:2],
            ROW,
            -ROW,
            outputs=2,
            **CONTRIB,
        )[0],
        x,
    ),
}


def past(g, *shape):
    return g.input(floats(np.random.default_rng(1), *shape))


def joined(g, outputs):
    return g.Concat(*(g.Reshape(it, [-1]) for it in outputs), axis=0)


PRODUCTS = {
    "MatMul": lambda g, x, y: g.MatMul(x, g.Transpose(y, perm=[0, 2, 1])),
    "by a vector": lambda g, x, y: g.MatMul(x, ROW),
    "Gemm": lambda g, x, y: g.Gemm(
        g.Reshape(x, [16, 6]), MATRIX.T, ROW[:8], transA=1, transB=1, alpha=0.5, beta=2.0
    ),
    "patches": lambda g, x, y: g.Conv(
        g.Reshape(x, [1, 2, 6, 8]), PACKED.reshape(48, 2, 4, 2), BIAS, strides=[4, 2]
    ),
    "FusedMatMul": lambda g, x, y: g.FusedMatMul(x, y, transB=1, alpha=0.3, **CONTRIB),
    "DynamicQuantizeMatMul": lambda g, x, y: g.DynamicQuantizeMatMul(
        x, BYTES, F(0.01), np.uint8(120), BIAS, **CONTRIB
    ),
    "MatMulIntegerToFloat": lambda g, x, y: g.MatMulIntegerToFloat(
        (a := g.DynamicQuantizeLinear(x, outputs=3))[0],
        BYTES,
        a[1],
        abs(BIAS),
        a[2],
        BYTES[0],
        **CONTRIB,
    ),
    "MatMulNBits": lambda g, x, y: g.MatMulNBits(
        x, BYTES.reshape(48, 1, 16), abs(BIAS), K=16, N=48, bits=8, block_size=16, **CONTRIB
    ),
    "causal Attention": lambda g, x, y: g.Attention(
        x, y, y, q_num_heads=2, kv_num_heads=2, is_causal=1
    ),
    "shared heads": lambda g, x, y: g.Attention(
        x, (k := g.Slice(y, [0], [8], [2])), k, q_num_heads=4, kv_num_heads=2
    ),
    "contrib Attention": lambda g, x, y: g.Attention(
        x, PACKED, BIAS, g.input(np.int32([2, 3])), num_heads=2, scale=0.2, **CONTRIB
    ),
    "with a cache": lambda g, x, y: joined(
        g,
        g.Attention(
            x,
            PACKED,
            BIAS,
            "",
            past(g, 2, 2, 2, 4, 8),
            num_heads=2,
            unidirectional=1,
            outputs=2,
            **CONTRIB,
        ),
    ),
    "QAttention": lambda g, x, y: g.QAttention(
        (a := g.DynamicQuantizeLinear(x, outputs=3))[0],
        BYTES,
        BIAS,
        a[1],
        F(0.003),
        SEEN,
        a[2],
        np.uint8(128),
        num_heads=2,
        **CONTRIB,
    ),
    "MultiHeadAttention": lambda g, x, y: joined(
        g,
        g.MultiHeadAttention(
            x,
            y,
            g.Neg(y),
            BIAS,
            "",
            "",
            past(g, 2, 2, 4, 8),
            past(g, 2, 2, 4, 8),
            num_heads=2,
            outputs=3,
            **CONTRIB,
        ),
    ),
}


def built(case, rng):
    graph = Graph(23)
    case(graph, graph.input(floats(rng, 2, 3, 16)), graph.input(floats(rng, 2, 3, 16)))
    return graph, graph.model(dtype=bool if graph.nodes[-1].op_type == "Less" else F)


@pytest.mark.parametrize("name", EXACT | PRODUCTS)
def test_an_operator(name, rng, lanes, tmp_path):
    graph, model = built((EXACT | PRODUCTS)[name], rng)
    [theirs] = expected(model, graph.feeds).values()
    fused = any(node.domain or node.op_type in FUSED for node in graph.nodes)
    for precision in ["int8", None][: 1 + fused]:
        network = load(model, tmp_path, lanes, precision=precision)
        with lanes.profile() as profile:
            [ours] = network.run(graph.feeds).values()
        share = 0.03 if precision and name in PRODUCTS else 1e-5
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(F(ours), F(theirs), 0, share * np.abs(theirs).max(), strict=True)
        if precision:
            assert profile.submissions == 1
            assert network.placement[-1 - (ours.dtype == bool)].where == "device"
            assert not [it for it in network._runner.check(graph.feeds) if it.differing]


def test_every_operator_has_a_case(rng):
    nodes = [node for case in (EXACT | PRODUCTS).values() for node in built(case, rng)[0].nodes]
    tested = {f"{node.domain}.{node.op_type}".lstrip(".") for node in nodes}
    assert {*LOWERINGS, *FUSED} <= tested


def test_a_host_operator_between_products_costs_one_more_submission(rng, lanes, tmp_path):
    graph, model = built(
        lambda g, x, y: g.MatMul(g.Sin(g.MatMul(g.Cos(g.Neg(x)), MATRIX / 4)), MATRIX.T), rng
    )
    network = load(model, tmp_path, lanes, precision="int8")
    with lanes.profile() as profile:
        [ours] = network.run(graph.feeds).values()
    np.testing.assert_allclose(ours, *expected(model, graph.feeds).values(), atol=0.1)
    assert profile.submissions == 2 and operators(network, "host") == ["Neg", "Cos", "Sin"]


def test_an_option_of_a_fused_operator_is_refused_by_name(rng, lanes, tmp_path):
    _, model = built(
        lambda g, x, y: g.Attention(x, PACKED, num_heads=2, do_rotary=1, **CONTRIB), rng
    )
    with pytest.raises(tm.CompileError, match=r"Attention_0.*does not implement its do_rotary"):
        load(model, tmp_path, lanes)


def test_an_integer_product_whose_scales_are_inputs_stays_exact(rng, lanes, tmp_path):
    graph = Graph()
    a, b = (graph.input(integers(rng, 8, 8, dtype=np.uint8)) for _ in range(2))
    steps = graph.input(np.array(2**-6, F)), np.uint8(120)
    graph.QLinearMatMul(a, *steps, b, *steps, F(2**-4), np.uint8(128))
    model = graph.model(dtype=np.uint8)
    outputs = load(model, tmp_path, lanes, precision="int8").run(graph.feeds)
    np.testing.assert_equal(outputs, expected(model, graph.feeds))
