"""Random shapes, strides, dtypes and Configs, against NumPy and exact arithmetic."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import tilemac as tm

from .backends import BACKENDS
from .guards import guard_results
from .oracle import assert_exact, assert_within_bound, random_integers

EIGHT_BIT = ["?", "i1", "u1"]
DTYPES = [*EIGHT_BIT, "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


def examples(count):
    return settings(max_examples=count, derandomize=True, deadline=None, database=None)


@st.composite
def operands(draw, shape, dtypes):
    """An array of this shape, as a view with any order of axes, steps and byte order."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    if dtype.kind == "f":
        spread = draw(st.sampled_from([0, 3]))
        values = rng.normal(size=shape) * 2.0 ** rng.integers(-spread, spread + 1, shape)
    else:
        values = random_integers(rng, shape, dtype)
    steps = [draw(st.sampled_from([1, -1, 2])) for _ in shape]
    order = draw(st.sampled_from("CF"))
    dtype = dtype.newbyteorder(draw(st.sampled_from("<>")))
    base = np.zeros(np.multiply(shape, np.abs(steps)), dtype, order)
    view = base[tuple(slice(None, None, step) for step in steps)]
    view[...] = values
    return view


@st.composite
def products(draw, dtypes, side):
    m, n, k = (draw(st.integers(1, side)) for _ in range(3))
    batches = npst.mutually_broadcastable_shapes(num_shapes=2, max_dims=2, min_side=1, max_side=2)
    a_batch, b_batch = draw(batches).input_shapes
    a_shape = draw(st.sampled_from([(*a_batch, m, k)] * 4 + [(k,)]))
    b_shape = draw(st.sampled_from([(*b_batch, k, n)] * 4 + [(k,)]))
    return draw(operands(a_shape, dtypes)), draw(operands(b_shape, dtypes))


def check(device, a, b, resident):
    left, right = (device.asarray(x) if on else x for x, on in zip((a, b), resident, strict=True))
    result = device.matmul(left, right)
    assert isinstance(result, tm.DeviceArray) == any(resident)
    if "f" in (a.dtype.kind, b.dtype.kind):
        assert result.dtype == np.result_type(a, b)
        assert_within_bound(result, a.astype(result.dtype), b.astype(result.dtype))
    else:
        assert_exact(result, a, b, np.int32 if a.itemsize == b.itemsize == 1 else np.int64)


residence = st.tuples(st.booleans(), st.booleans())
anything = st.one_of(products(EIGHT_BIT, 70), products(DTYPES, 9))


@pytest.mark.parametrize(
    ("which", "preset"),
    [
        pytest.param(backend, preset, id=f"{backend.name}-{preset}", marks=backend.marks)
        for backend in BACKENDS
        for preset in backend.presets or [None]
    ],
)
def test_any_product_on_each_preset(which, preset):
    with which.open(preset) as device, guard_results(device):

        @examples(25)
        @given(anything, residence)
        def run(pair, resident):
            check(device, *pair, resident)

        run()


@st.composite
def configs(draw):
    rows, cols = draw(st.integers(2, 64)), draw(st.integers(2, 64))
    least_weight_kib = -(-2 * rows * cols // 1024)
    return tm.Config(
        rows=rows,
        cols=cols,
        bus_bits=draw(st.sampled_from([32, 64, 128, 256, 512])),
        activation_kib=draw(st.integers(1, 8)),
        weight_kib=least_weight_kib + draw(st.integers(0, 8)),
        parameter_kib=draw(st.integers(1, 2)),
        accumulator_rows=2 * draw(st.integers(4, 100)),
    )


@examples(120)
@given(configs(), anything, residence, st.sampled_from(["64KiB", "1MiB"]))
def test_any_product_on_any_config_of_the_model(config, pair, resident, memory):
    with tm.open(f"model?memory={memory}", config=config) as device, guard_results(device):
        check(device, *pair, resident)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_any_finite_floats_on_the_model(dtype):
    bits = np.dtype(f"u{np.dtype(dtype).itemsize}")

    @examples(40)
    @given(st.integers(0, 2**32), st.integers(1, 3), st.floats(0, 0.6))
    def run(seed, k, zeros):
        rng = np.random.default_rng(seed)
        a, b = random_integers(rng, (2, 2, k), bits).view(dtype)
        for values in a, b:
            with np.errstate(invalid="ignore"):
                values[~np.isfinite(values) | (rng.random(values.shape) < zeros)] = 0
        assert_within_bound(device.matmul(a, b.T), a, b.T)

    with tm.open("model") as device:
        run()
