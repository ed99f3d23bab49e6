"""Each step of the proof in docs/numerics.md, against exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

import tilemac as tm
from tilemac.runtime.numerics import pairs
from tilemac.runtime.numerics.digits import Digits
from tilemac.runtime.numerics.ozaki import choose_pairs, sum_levels

TWO = Fraction(2)


def exact(values):
    return np.vectorize(Fraction, otypes=[object])(values)


def terms(digits):
    """Each slice with its weights, so that they should sum to the values."""
    scale = np.array([TWO ** int(e) for e in digits.scale])[:, None]
    return [digits.slice(s).astype(object) * scale / 256**s for s in range(len(digits.norm))]


def test_slices_sum_to_the_values(rng):
    edges = [0, 5e-324, 2.0**-1022, 127, 127.5, np.nextafter(128, 0), 128, np.finfo(float).max]
    values = np.concatenate([edges, np.negative(edges), rng.normal(size=16)])
    for lines in values.reshape(-1, 1), rng.permutation(values).reshape(4, 8):
        with np.errstate(over="ignore", under="ignore"):
            digits = Digits(lines)
        assert (sum(terms(digits)) == exact(lines)).all()


@pytest.mark.parametrize("spread", [0, 6])
@pytest.mark.parametrize("zeros", [0, 0.5])
def test_the_pairs_left_out_weigh_no_more_than_the_tolerance(rng, spread, zeros):
    shape = (2, 3, 12)
    closest = 0
    for tolerance in 2.0 ** -np.arange(2, 26, 1.5):
        values = rng.normal(size=shape) * 2.0 ** rng.integers(-spread, spread + 1, shape)
        a, b = (values * (rng.random(shape) >= zeros)).astype(np.float32).astype(float)
        left, right = Digits(a), Digits(b)
        chosen, right_terms = choose_pairs(left, right, tolerance), terms(right)
        # Magnitudes, so that no luck in the signs can hide a pair that was needed.
        left_out = sum(
            abs(x) @ abs(y).T
            for s, x in enumerate(terms(left))
            for t, y in enumerate(right_terms)
            if (s, t) not in chosen
        )
        allowed = Fraction(tolerance) * (abs(exact(a)) @ abs(exact(b)).T)
        assert (left_out <= allowed).all()
        closest = max(closest, (left_out[allowed > 0] / allowed[allowed > 0]).max())
    # One weight speaks for all lines, so it is looser, by up to a slice, where they differ widely.
    assert closest > (1 / 256 if spread else 0.1), "the choice is far more careful than it need be"


def test_slices_that_never_meet_are_not_multiplied():
    a, b = np.array([[1, 2.0**-80]]), np.array([[2.0**-80, 1]])
    assert choose_pairs(Digits(a), Digits(b), 0) == [(0, 10), (10, 0)]


@pytest.mark.parametrize("numbers", [[0], [0, 1, 2, 3], [2, 9], list(range(14)), [3, 200]])
def test_levels_are_summed_with_one_rounding(rng, numbers):
    levels = {n: rng.integers(-(2**40), 2**40, 300) >> rng.integers(0, 45, 300) for n in numbers}
    scale = rng.integers(700, 900, 300, dtype=np.int32)
    total = sum(level.astype(object) / Fraction(256) ** n for n, level in levels.items())
    expected = [float(value * TWO ** int(e)) for value, e in zip(total, scale, strict=True)]
    assert sum_levels(levels, scale).tolist() == expected


def test_a_far_digit_breaks_a_tie():
    levels = {0: np.array([2**53 + 1] * 3), 30: np.array([-1, 0, 1])}
    assert sum_levels(levels, np.zeros(3, np.int32)).tolist() == [2**53, 2**53, 2**53 + 2]


@pytest.mark.parametrize(
    "shapes", [[(1024, 3), (3,)], [(2, 1, 300, 3), (2, 3, 2)], [(26, 40, 170), (26, 170, 1)]]
)
def test_narrow_weights_share_the_arrays_columns(rng, shapes, monkeypatch):
    a, b = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    with tm.open("model") as device:
        with device.profile() as shared:
            result = device.matmul(a, b)
        monkeypatch.setattr(pairs, "_TALL", np.inf)
        with device.profile() as apart:
            np.testing.assert_array_equal(device.matmul(a, b), result)
    np.testing.assert_allclose(result, a @ b, atol=1e-5)
    assert (shared.passes, shared.macs) == (apart.passes, apart.macs)
    assert 2 * shared.counters["matrix_busy"] < apart.counters["matrix_busy"]


@pytest.mark.parametrize("spread", [0, 40], ids=["dense", "with gaps among the pairs"])
@pytest.mark.parametrize(
    "shapes",
    [
        [(1024, 5), (5, 20)],
        [(3, 1, 200, 9), (2, 9, 1)],
        [(300, 4, 4), (300, 4, 4)],
        [(2, 3, 200, 9), (2, 3, 9, 1)],
    ],
)
def test_the_device_sums_each_level(rng, shapes, spread, monkeypatch):
    a, b = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    a[..., 0] *= 2.0**spread
    b[..., 1, :] *= 2.0**spread
    with tm.open("model") as device:
        weights = device.asarray(b)
        # These weights have met other pairs before.
        np.asarray(device.matmul(a.round(), weights))
        with device.profile() as summed:
            result = np.asarray(device.matmul(a, weights))
        monkeypatch.setattr(pairs, "_TALL", np.inf)
        with device.profile() as apart:
            np.testing.assert_array_equal(device.matmul(a, b), result)
    a, b = a.astype(float), b.astype(float)
    assert (abs(result - a @ b) <= 2.0**-21 * (abs(a) @ abs(b))).all()
    assert (summed.passes, summed.macs) == (apart.passes, apart.macs)
    assert summed.counters["bytes_written"] < 0.7 * apart.counters["bytes_written"]


@pytest.mark.parametrize("shape", [(64, 3), (20, 40)])
def test_lines_may_be_cut_in_blocks_of_either_kind(rng, shape, monkeypatch):
    values = rng.normal(size=shape).astype(np.float32)
    values[10, 1], values[12] = 1e-30, 0
    whole = Digits(values)
    monkeypatch.setattr("tilemac.runtime.numerics.digits._BLOCK", 1)
    blocks = Digits(values)
    assert (sum(terms(blocks)) == exact(values.astype(float))).all()
    for measure in "scale", "share", "norm", "floor":
        np.testing.assert_array_equal(getattr(blocks, measure), getattr(whole, measure))
    assert blocks.length == pytest.approx(np.linalg.norm(values, axis=1).max())
