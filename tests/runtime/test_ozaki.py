"""Each step of the proof in docs/numerics.md, against exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

import tilemac as tm
from tilemac.runtime.numerics import slices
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
        pairs, right_terms = choose_pairs(left, right, tolerance), terms(right)
        # Magnitudes, so that no luck in the signs can hide a pair that was needed.
        left_out = sum(
            abs(x) @ abs(y).T
            for s, x in enumerate(terms(left))
            for t, y in enumerate(right_terms)
            if (s, t) not in pairs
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


@pytest.mark.parametrize("shapes", [[(1024, 3), (3,)], [(2, 1, 300, 3), (2, 3, 2)]])
def test_narrow_weights_share_the_arrays_columns(rng, shapes, monkeypatch):
    a, b = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    with tm.open("model") as device:
        with device.profile() as shared:
            result = device.matmul(a, b)
        monkeypatch.setattr(slices, "_TALL", np.inf)
        with device.profile() as apart:
            np.testing.assert_array_equal(device.matmul(a, b), result)
    np.testing.assert_allclose(result, a @ b, atol=1e-5)
    assert (shared.passes, shared.macs) == (apart.passes, apart.macs)
    assert 2 * shared.counters["matrix_busy"] < apart.counters["matrix_busy"]
