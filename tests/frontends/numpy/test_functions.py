"""Each of NumPy's functions gives NumPy's result, with the host's help and on the device alone."""

import copy
import math

import numpy as np
import pytest

import tilemac as tm
from tilemac.frontends.numpy.special import normal_cdf

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 3, 4, 6)).astype(np.float32)
W = RNG.normal(size=(6, 5)).astype(np.float32)
MASK = RNG.random((4, 6)) < 0.5
A, B = RNG.integers(-128, 128, (2, 6, 6), dtype=np.int8)


def in_place(x, y):
    z = alias = x * 2
    z += y
    z /= 4
    z[0] = y[1]
    z[1:, ::-2, 1] -= 3
    z[z < -1] = 0
    return alias


def filled(x, y):
    out = np.empty_like(x)
    out[..., ::2], out[..., 1::2] = x[..., :3], y[..., 3:]
    return out


def scalars(x, y):
    total, element, count, earlier = x.sum(), x[0, 0, 0], (x > 0).sum(), []
    for _ in range(2):
        earlier += [total, element]
        total *= 0.5
        element += 1
    count /= 2
    z = copy.deepcopy(x)
    cell = z[0, 0, 0, ...]
    alias, kept = cell, z[1, 1, 1]
    cell += 1
    return *earlier, count, x, alias * 1, kept


def masked(x, y):
    z = x.copy()
    z[:, MASK] = -np.inf
    z[..., y[0, 0] > 1] = 3
    z[:, y[0, :, 0] > 0, :] = 4
    z[y[:, 0, 0] > 0, ...] = 5
    z[1, *np.triu_indices(4, 1)] = x.max()
    z[0, 0] = y[:1, :1, 0]
    return z


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


OF_FLOATS = {
    "arithmetic": lambda x, y: (-x + 2 * y - 1) * (1 - y) / (3 + abs(x)) / 7,
    "broadcasts": lambda x, y: x[:, :1] * y[0] + W[:, 0] - y[..., :1],
    "exponentials": lambda x, y: [f(x) for f in (np.exp, np.exp2, np.expm1, np.tanh, np.square)],
    "logarithms": lambda x, y: [f(abs(x)) for f in (np.log, np.log2, np.log10, np.log1p, np.sqrt)],
    "activations": lambda x, y: (x / (1 + np.exp(-x)), normal_cdf(x), np.logaddexp(x, y)),
    "sines": lambda x, y: (np.sin(x * 3), np.cos(y * 3)),
    "powers": lambda x, y: [x**n for n in (0, 1, 2, 3, 5, -1, -2)] + [2.5**x],
    "roots": lambda x, y: [abs(x) ** n for n in (0.5, -0.5, 1.5)] + [y / np.sqrt(abs(x))],
    "rounding": lambda x, y: [f(x * 3) for f in (np.floor, np.ceil, np.trunc, np.round, np.sign)],
    "remainders": lambda x, y: (x // 0.5, x % -0.75, x.round(1)),
    "comparisons": lambda x, y: (x < y, x <= 0, x > y, x >= x, x == y, x != 0),
    "logic": lambda x, y: ((x > 0) & MASK | ~(y > 0) ^ (x > y), np.logical_and(x, y > 0)),
    "tests": lambda x, y: [f(np.where(MASK, x, np.inf)) for f in (np.isinf, np.isfinite, np.isnan)],
    "where": lambda x, y: (np.where(x > 0, x, 0.1 * y), np.where(x > y, 1.0, -2)),
    "masked softmax": lambda x, y: softmax(np.where(np.tri(4, 6, dtype=bool), x, -np.inf)),
    "clip": lambda x, y: (x.clip(-0.5, 1), np.clip(x, None, y), np.maximum(x, 0), np.tril(x, 1)),
    "sums": lambda x, y: (x.sum(), x.sum(0), np.sum(x, (0, 2), keepdims=True), np.add.reduce(x)),
    "extremes": lambda x, y: (x.max(1), np.min(x, axis=-1), x.argmax(-1), x.argmin(0), x.argmax()),
    "any": lambda x, y: ((x > 1).any(-1), np.all(x > -1, 0), (x > 0).sum(1), (x > 0).mean()),
    "statistics": lambda x, y: (x.mean(-1), np.var(x, 1, ddof=1), x.std(), x.cumsum(-1)),
    "norms": lambda x, y: [np.linalg.norm(x, order, -1) for order in (None, 1, 2, np.inf)],
    "reshapes": lambda x, y: (x.reshape(-1, 8), x.flatten(), x.reshape((6, 12), order="F")),
    "axes": lambda x, y: (x.T, x.mT, x.transpose(1, 0, 2), np.moveaxis(x, 0, -1)),
    "new axes": lambda x, y: (np.expand_dims(x, 1) + 1, x[:1].squeeze(), x[None, ..., None] * 2),
    "slices": lambda x, y: (x[1], x[:, 1:3, ::2], x[::-1, -1], x[..., ::-1], x[2, 3, 5], x[5:]),
    "lists": lambda x, y: (x[[2, 0]], x[..., [1, 2, 5]], x[:, MASK], x[[0, 1], :, [2, 3]]),
    "joins": lambda x, y: (np.concatenate([x, y, X], 1), np.stack([x, y], -1), np.hstack([x, y])),
    "splits": lambda x, y: (*np.split(x, 3, -1), *np.split(y, [1, 1], 1), *np.array_split(x, 2)),
    "repeats": lambda x, y: (
        x.repeat(2, 1),
        np.tile(x[0], (2, 1, 2)),
        np.broadcast_to(x[0], X.shape),
    ),
    "shifts": lambda x, y: (np.roll(x, 2, -1), np.flip(x, 1), np.diff(x), x.diagonal(1, 1, 2)),
    "pads": lambda x, y: (np.pad(x, 1, constant_values=2), np.pad(x[0], (1, 2), "reflect")),
    "casts": lambda x, y: [(x * 9).astype(it) for it in (np.int8, np.int32, int, bool, float)],
    "outer": lambda x, y: (np.outer(x[0, 0], y[0]), np.subtract.outer(x[0, 0], y[0, 1])),
    "iteration": lambda x, y: sum(row * len(x) for row in x),
    "in place": in_place,
    "filled": filled,
    "scalars in place": scalars,
    "assignment to masks": masked,
    "a mask of float64's least": lambda x, y: softmax(x + (x > 1) * np.finfo(float).min),
    "products of depth 1": lambda x, y: (
        np.outer(x.argmax(-1), y[0, 0]),
        x[..., :1] @ y[:, :1],
        x[..., :1] @ y[0, 0, :1],
    ),
    "arguments and constants": lambda x, y: (x, x, W, np.ones_like(y), 3),
}
OF_INTEGERS = {
    "products": lambda a, b: (a.astype(np.int32) * b + 7, np.maximum(a, 0), a.sum(0), a > b),
    "wrapping": lambda a, b: (
        a + b,
        a * b,
        -a,
        a.astype(np.uint8),
        (a.astype(int) * 300).astype("i2"),
    ),
    "division": lambda a, b: (a // 7, a % 7, a.astype(int) // -3, a / 3, a * 0.5),
    "moves": lambda a, b: (a.T, np.concatenate([a, b + 1, A]), a[1::2], np.where(a > 0, a, b)),
}
PRODUCTS = {
    "weights": lambda x, y: x @ W,
    "weights on the left": lambda x, y: W.T @ x.mT,
    "activations": lambda x, y: softmax(x @ y.mT) @ y,
    "vectors": lambda x, y: (x @ W[:, 0], y[0, 0] @ W, x[0, 0] @ y.mT),
    "dot": lambda x, y: (np.dot(x, W), x.dot(y.mT), np.inner(x, y[0]), np.vecdot(x, y)),
    "tensordot": lambda x, y: np.tensordot(x, y, ([0, 2], [0, 2])),
    "attention": lambda x, y: np.einsum("bqd,bkd->bqk", x, y),
    "implicit": lambda x, y: (np.einsum("...d,dA", x, W), np.einsum("cba", x)),
    "three": lambda x, y: np.einsum("ij, ...ki, ...kl -> ...jl", W, x, y, optimize=True),
    "diagonal": lambda x, y: np.einsum("bii,bj->j", x[..., :4], y[:, 0]),
    "broadcast": lambda x, y: np.einsum("bij,bjk->ik", x[:1], y.mT),
}


@pytest.fixture(scope="module")
def device():
    with tm.open("model", config="transformer") as opened:
        yield opened


def compare(function, arguments, device, precision, tolerance):
    fast = tm.compile(function, precision=precision, device=device)
    with device.profile() as profile:
        found = fast(*arguments)
    wanted = function(*arguments)
    assert type(found) is type(wanted)
    several = isinstance(wanted, tuple | list)
    for got, want in zip(found, wanted, strict=True) if several else [(found, wanted)]:
        assert type(got) is type(want)
        got, want = np.asarray(got), np.asarray(want)
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got, want, **tolerance(want))
    if precision == "int8":
        assert profile.submissions <= 1
        assert {step.op for step in fast.placement if step.where == "host"} <= {"astype"}
    return profile


@pytest.mark.parametrize("precision", [None, "int8"])
@pytest.mark.parametrize("name", OF_FLOATS)
def test_floats(device, name, precision):
    compare(OF_FLOATS[name], (X, Y), device, precision, lambda _: {"rtol": 1e-5, "atol": 3e-6})


@pytest.mark.parametrize("precision", [None, "int8"])
@pytest.mark.parametrize("name", OF_INTEGERS)
def test_integers(device, name, precision):
    compare(OF_INTEGERS[name], (A, B), device, precision, lambda _: {"rtol": 2e-7})


@pytest.mark.parametrize(("precision", "share"), [(None, 1e-6), ("int8", 0.03)])
@pytest.mark.parametrize("name", PRODUCTS)
def test_products(device, name, precision, share):
    profile = compare(
        PRODUCTS[name], (X, Y), device, precision, lambda want: {"atol": share * abs(want).max()}
    )
    assert profile.macs > 0


@pytest.mark.parametrize("precision", [None, "int8"])
def test_a_product_of_int8_is_exact_in_int32(device, precision):
    fast = tm.compile(
        lambda a, b: np.maximum(a @ b + 5, a @ B[0]), precision=precision, device=device
    )
    wide = A.astype(np.int32)
    np.testing.assert_array_equal(fast(A, B), np.maximum(wide @ B + 5, wide @ B[0]), strict=True)


@pytest.mark.parametrize("dtype", [np.float16, np.float64, ">f4", np.int64, np.uint8, bool])
@pytest.mark.parametrize("precision", [None, "int8"])
def test_arguments_of_any_dtype(device, dtype, precision):
    x = (abs(X) * 3).astype(dtype)
    rtol = 2e-3 if dtype is np.float16 else 1e-6
    compare(lambda x: (x * 2 + 1, x > 1), (x,), device, precision, lambda _: {"rtol": rtol})


def test_infinities_nans_and_tiny_values(device):
    def function(x):
        unary = np.floor, np.ceil, np.trunc, np.rint, np.sign, np.expm1, np.log1p
        return [f(x) for f in unary] + [np.logaddexp(x[:3, None], x)]

    x = np.float32([np.inf, -np.inf, np.nan, 1e-20, -1e-6, 0.062, -0.063, 2.5])
    with np.errstate(invalid="ignore"):
        compare(function, (x,), device, "int8", lambda _: {"rtol": 3e-6})


def test_a_quotient_or_a_root_that_is_whole_is_not_rounded_down(device):
    def function(x):
        pixels = (x / x.max(-1, keepdims=True) * 255).astype(np.uint8)
        return pixels, np.floor(x * 41 / 41), np.ceil(np.sqrt(x * x)), x / x == 1

    x = np.arange(1, 300, dtype=np.float32)[:, None]
    compare(function, (x,), device, "int8", lambda _: {"rtol": 0})


def test_wide_integers_are_exact_or_refused(device):
    def whole(function):
        return tm.compile(function, precision="int8", device=device)

    wide, small = np.array([[2**40 + 1, 3], [5, 7]]), np.arange(4).reshape(2, 2)
    for function, x in [
        (lambda x: x.T, wide),
        (lambda x: x[0].astype(np.int64), np.uint32([[2**32 - 1], [1]])),
        (lambda x: np.concatenate([x, wide]), small),
        (lambda x: np.concatenate([x, (x * 0.5).astype(int)]), small + 2**30),
        (lambda x: x.sum(-1), np.full((2, 1025), 2**15 - 1, np.int16)),
        (lambda x: x.cumsum(-1), np.full((2, 1025), 2**15 - 1, np.int16)),
    ]:
        with pytest.raises(tm.CompileError, match="float32 is exact to"):
            whole(function)(x)
    with pytest.raises(tm.CompileError, match="power of these operands"):
        whole(lambda x: 3 ** x.clip(0, 15))(small)
    np.testing.assert_allclose(whole(lambda x: x.T * 0.5)(wide), wide.T * 0.5, 1e-7)
    for x in small.astype(np.uint32), device.asarray(small):
        found = whole(lambda x: 2 ** x.clip(0, 15).T + 1)(x)
        np.testing.assert_array_equal(found, 2**small.T + 1)


def test_a_matrix_that_a_loop_uses_is_sent_once(device):
    w = RNG.normal(0, 0.1, (128, 128)).astype(np.float32)

    def recurrent(h):
        for _ in range(4):
            h = np.tanh(h @ w)
        return h

    profile = compare(recurrent, (w[:1],), device, "int8", lambda _: {"atol": 0.03})
    assert w.size < profile.bytes_to_device < 2 * w.size


def test_the_normal_distribution():
    assert normal_cdf(np.float64(1)) == pytest.approx((1 + math.erf(0.5**0.5)) / 2)


def test_random_einsums(device):
    rng = np.random.default_rng(1)
    for _ in range(40):
        sizes = dict(zip("abcD", rng.integers(1, 4, 4).tolist(), strict=True))
        terms = ["".join(rng.choice([*sizes], rng.integers(4))) for _ in range(rng.integers(1, 4))]
        labels = rng.permutation(sorted(set("".join(terms))))
        result = f"->{''.join(labels[: rng.integers(5)])}" * (rng.random() < 0.7)
        subscripts = ",".join(terms) + result
        operands = [np.array(rng.normal(size=[sizes[it] for it in term])) for term in terms]
        found = tm.compile(np.einsum, device=device)(subscripts, *operands)
        np.testing.assert_allclose(found, np.einsum(subscripts, *operands), 1e-9, strict=True)
