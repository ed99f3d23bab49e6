"""Calling a compiled function: its arguments, constants and results, and what it refuses."""

import collections

import numpy as np
import pytest

import tilemac as tm

RNG = np.random.default_rng(0)
X = RNG.normal(size=(4, 6)).astype(np.float32)
W = RNG.normal(size=(6, 5)).astype(np.float32)


@pytest.fixture(scope="module")
def device():
    with tm.open("model", config="transformer") as opened:
        yield opened


@pytest.fixture
def whole(device):
    return tm.compile(precision="int8", device=device)


@pytest.mark.parametrize(
    ("config", "precision", "relu"),
    [("transformer", "int8", "device"), ("default", "int8", "host"), ("transformer", None, "host")],
)
def test_where_the_work_runs(config, precision, relu):
    with tm.open("model", config=config) as device:
        fast = tm.compile(lambda x: np.maximum(x @ W, 0), precision=precision, device=device)
        assert fast.placement == ()
        np.testing.assert_allclose(fast(X), np.maximum(X @ W, 0), atol=0.05)
    assert {it.op: it.where for it in fast.placement} == {"matmul": "device", "maximum": relu}


def test_nests_methods_and_calls_of_other_compiled_functions(whole, device):
    Pair = collections.namedtuple("Pair", "sum flag")

    @whole
    def double(x):
        x += x
        return x

    class Layer:
        @whole
        def apply(self, parts, *, flag):
            return {"pair": Pair(double(parts["x"]) + parts["rest"][0] if flag else None, flag)}

    x = X.copy()
    with device.profile() as profile:
        found = Layer().apply({"x": x, "rest": ([1.0] * 6,)}, flag=True)["pair"]
    np.testing.assert_allclose(found.sum, 2 * X + 1, atol=1e-6)
    assert (found.flag, profile.submissions) == (True, 1)
    assert (x == X).all()


def test_device_arrays_stay_there(device):
    fast, x = tm.compile(lambda x: x * 2, precision="int8"), device.asarray(X)
    with device.profile() as profile:
        y = fast(fast(x))
    assert (type(y), profile.bytes_from_device) == (tm.DeviceArray, 0)
    np.testing.assert_array_equal(np.asarray(y), X * 4)


def test_a_constant_is_sent_once_and_a_change_to_it_is_seen(whole, device):
    w = RNG.normal(size=(6, 512)).astype(np.float32)
    fast = whole(lambda x: x @ w)
    first = fast(X)
    with device.profile() as profile:
        fast(X + 1)
    assert profile.bytes_to_device < w.size / 4
    w *= -2
    np.testing.assert_array_equal(fast(X), -2 * first)


def test_only_a_new_trace_is_compiled_and_eight_are_kept(device):
    fast = tm.compile(lambda x, t: x * t, device=device)
    for t in range(3):
        np.testing.assert_array_equal(fast(X, np.array(t, np.float32)), X * t)
    assert len(fast._loaded) == 1
    for t in range(10):
        np.testing.assert_array_equal(fast(X, t), X * t)
    assert len(fast._loaded) == 8


def stored(x):
    np.zeros(X.shape)[0] = x[0]


def stale(x):
    row = x[0]
    x += 1
    return row * 2


REFUSED = {
    "cannot branch on it": lambda x: x if x.max() > 1 else -x,
    "cannot be a Python number": lambda x: float(x.sum()),
    "a Python number": lambda x: round(x.sum()),
    "Python number; keep it": lambda x: f"{x.sum():.2f}",
    "holds an infinity": lambda x: x @ np.where(W > 1, np.inf, W),
    "cannot trace np.sort": lambda x: np.sort(x),
    "cannot trace an array's .tolist": lambda x: x.tolist(),
    "or index one": lambda x: W[x.argmax(-1)],
    "index": lambda x: x[x.argmax(0)],
    "this call of sum": lambda x: x.sum(initial=1),
    "be stored in one": stored,
    "changed in place": stale,
    "cannot do np.prod": lambda x: x.prod(0),
    "cannot do np.arctan": lambda x: np.arctan(x),
    "np.power of these operands": lambda x: x**17,
    "float32 is exact to 16,777,216": lambda x: x.argmax(0) * 2**23,
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_traced_is_an_error_with_the_users_line(whole, message):
    with pytest.raises(tm.CompileError, match=message) as raised:
        whole(function := REFUSED[message])(X)
    lines = {line for *_, line in function.__code__.co_lines()}
    assert any(f"test_calls.py, line {line}," in str(raised.value) for line in lines)


def test_the_host_does_what_the_lanes_cannot(device):
    def function(x):
        return np.arctan(x).prod(0) ** 17 + np.hypot(x, 2)

    np.testing.assert_array_equal(tm.compile(function, device=device)(X), function(X))


def test_misuse_raises_what_numpy_raises(whole):
    for function, error in (lambda x: x @ x, ValueError), (lambda x: x[9], IndexError):
        with pytest.raises(error):
            whole(function)(X)
    with pytest.raises(TypeError, match="needs an array among its arguments"):
        whole(lambda x: x)(1)
    with pytest.raises(ValueError, match="int9"):
        tm.compile(abs, precision="int9")
