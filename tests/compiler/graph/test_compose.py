"""What `compose` writes means what NumPy computes in float64, to within its quantising."""

import numpy as np
import pytest

from tests.compiler.graph.oracle import evaluate
from tilemac.compiler import compose
from tilemac.compiler.compose import GraphBuilder, Policy, Weights, functions
from tilemac.compiler.graph.check import check_graph
from tilemac.compiler.graph.float_nodes import Reduce, ScaledMatMul
from tilemac.compiler.graph.nodes import TYPES
from tilemac.compiler.tile.ir import Type

WIDE = Policy(64, 2, 2, 2)


def run(function, *arrays, policy=None):
    """The result of `function(g, *tensors)`, and its graph."""
    g = GraphBuilder(policy)
    inputs = {f"x{n}": x if x.dtype in TYPES else x.astype("f4") for n, x in enumerate(arrays)}
    tensors = [g.input(n, x.shape, TYPES.get(x.dtype, Type.FLOAT32)) for n, x in inputs.items()]
    check_graph(graph := g.finish({"y": function(g, *tensors)}))
    return evaluate(graph, inputs)["y"], graph


def error(got, wanted):
    assert got.shape == wanted.shape
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


def count(graph, kind):
    return sum(isinstance(node, kind) for node in graph.nodes)


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


@pytest.mark.parametrize("axes", [-1, 0, (1, 2), (0, 2)])
def test_norms_and_softmax_along_any_axes(axes, rng):
    x, weight, bias = rng.normal(3, 2, (3, 5, 6, 7))
    centred = x - x.mean(axes, keepdims=True)
    rms = x / np.sqrt((x * x).mean(axes, keepdims=True) + 0.1) * weight
    normed = centred / np.sqrt(x.var(axes, keepdims=True) + 0.1) * weight + bias
    for function, wanted in [
        (lambda g, x: functions.softmax(g, x, axes), softmax(x, axes)),
        (lambda g, x: functions.log_softmax(g, x, axes), np.log(softmax(x, axes))),
        (lambda g, x: functions.rms_norm(g, x, weight, 0.1, axes), rms),
        (lambda g, x: functions.layer_norm(g, x, weight, bias, 0.1, axes), normed),
        (lambda g, x: g.reduce("min", x, axes, keepdims=False), x.min(axes)),
    ]:
        assert error(run(function, x)[0], wanted) < 1e-6


@pytest.mark.parametrize(
    ("left", "right"),
    [((9,), (9,)), ((9,), (2, 9, 4)), ((3, 70), (70,)), ((2, 1, 5, 70), (3, 70, 6))],
)
@pytest.mark.parametrize(("policy", "bound"), [(None, 0.04), (WIDE, 2e-4)])
def test_matmul_broadcasts_and_a_second_slice_refines_it(left, right, policy, bound, rng):
    a, b = rng.normal(1, 1, left), rng.normal(1, 1, right)
    assert error(run(compose.matmul, a, b, policy=policy)[0], a @ b) < bound


def test_an_outlier_spoils_only_its_own_group(rng):
    x, weights = rng.normal(size=(4, 200)), Weights.from_float(np.eye(200))
    x[:, 0] = 1e4
    for group, low, high in (64, 0, 0.01), (None, 0.9, 1.1):
        y, _ = run(lambda g, x: compose.linear(g, x, weights), x, policy=Policy(group))
        assert low < error(y[:, 64:], x[:, 64:]) < high


@pytest.mark.parametrize(("dtype", "bits"), [("i1", 8), ("u1", 8), ("i1", 4), ("u1", 4)])
@pytest.mark.parametrize("group", [None, 32, 128])
@pytest.mark.parametrize("zeros", ["one", "each"])
def test_weights_keep_their_scales_and_zero_points(dtype, bits, group, zeros, rng):
    low = 0 if dtype == "u1" else -(2 ** (bits - 1))
    values = rng.integers(low, low + 2**bits, (300, 7), dtype)
    scales = rng.uniform(0.5, 2, (-(-300 // (group or 300)), 7))
    zero = low + 5 + (zeros == "each") * rng.integers(6, size=scales.shape)
    weights = Weights.from_integers(values, scales, zero, group=group, bits=bits)
    of_row, x, bias = np.arange(300) // (group or 300), rng.normal(size=(2, 3, 300)), scales[0]
    y, graph = run(lambda g, x: compose.linear(g, x, weights, bias), x, policy=WIDE)
    assert error(y, x @ ((values - zero[of_row]) * scales[of_row]) + bias) < 4e-3
    assert sum(getattr(node, "macs", 0) for node in graph.nodes) == 6 * values.size


@pytest.mark.parametrize(("type", "zero"), [(Type.INT8, 0), (Type.INT8, -3), (Type.UINT8, 131)])
def test_static_quantising_rounds_ties_to_even_and_saturates(type, zero):
    x = np.arange(-600, 600) / 8
    y, _ = run(lambda g, x: compose.quantize(g, x, 0.25, zero, type), x)
    np.testing.assert_array_equal(y, np.clip(np.rint(x * 4) + zero, *type.limits))


def test_a_product_takes_the_integers_behind_a_view_of_a_dequantised_tensor(rng):
    a, b = rng.integers(256, size=(6, 20), dtype="u1"), rng.integers(-128, 128, (9, 20), "i1")
    scales = rng.uniform(1, 2, (9, 1))

    def product(g, a, b):
        left = g.reshape(compose.dequantize(g, a, 0.5, 7), (2, 3, 20))
        right = g.slice(compose.dequantize(g, b, scales, -2), [slice(None, None, -2)])
        return compose.matmul(g, left, g.swap_last_axes(right))

    y, graph = run(product, a, b)
    assert error(y, ((a - 7.0) / 2).reshape(2, 3, 20) @ ((b + 2.0) * scales)[::-2].T) < 1e-6
    assert not count(graph, Reduce)


@pytest.mark.parametrize("shared", [1, 2, 6])
@pytest.mark.parametrize(("policy", "bound"), [(None, 0.02), (WIDE, 1e-4)])
def test_attention_with_shared_heads_ignores_what_is_masked(shared, policy, bound, rng):
    q, (k, v) = rng.normal(size=(2, 6, 5, 16)), rng.normal(size=(2, 2, shared, 9, 16))
    mask = np.where(np.tri(5, 9, 2), 0, -1e30)
    keys, values = (x.repeat(6 // shared, 1) for x in (k, v))
    y, _ = run(compose.attention, q, k, v, mask, policy=policy)
    assert error(y, softmax(q @ keys.swapaxes(2, 3) / 4 + mask) @ values) < bound
    k[..., 7:, :] = v[..., 7:, :] = 1e6
    np.testing.assert_array_equal(run(compose.attention, q, k, v, mask, policy=policy)[0], y)


def test_products_of_one_tensor_share_its_quantising(rng):
    def both(g, x):
        products = (compose.matmul(g, x, rng.normal(size=(8, 4))) for _ in range(3))
        return g.apply("add", next(products), [*products][-1])

    _, graph = run(both, rng.normal(size=(2, 8)))
    assert (count(graph, Reduce), count(graph, ScaledMatMul)) == (1, 2)


def test_misuse_names_the_shapes():
    g = GraphBuilder()
    x = g.input("x", (2, 3))
    for call, message in [
        (lambda: compose.matmul(g, x, x), r"\(2, 3\) and \(2, 3\) cannot be multiplied"),
        (lambda: compose.linear(g, x, Weights.from_float(np.eye(2))), "cannot be multiplied"),
        (lambda: g.concatenate([x, np.zeros((3, 3))], 1), "cannot be joined along axis 1"),
        (lambda: g.transpose(x, [0]), "not the axes"),
        (lambda: compose.append_to_cache(g, "k", x, 4, 5), "a cache of 4 rows"),
        (lambda: Weights.from_float(np.full((2, 2), np.inf)), "infinity"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
