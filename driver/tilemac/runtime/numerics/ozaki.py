"""The Ozaki scheme: which products of slices a float product needs, and their exact sum.

docs/numerics.md has the proof that goes with this code.
"""

import numpy as np

from .digits import Digits

#: Of the 4 x eps allowed, this much goes to pairs left out. Rounding the sum and adding a bias
#: take half an eps each, and the rest covers the rounding of the weights below.
DROPPED_EPS = 2.9
#: Below this, underflow could distort the ratio of two norms to the floor.
_LEAST_FLOOR = 2.0**-500


def choose_pairs(a: Digits, b: Digits, tolerance: float) -> list[tuple[int, int]]:
    """The pairs of slices to multiply, so that the rest sum to within tolerance x (|a| @ |b|).

    A pair's weight bounds its product as a fraction of |a| @ |b|, for every element at once. The
    lightest pairs are left out.
    """
    # Term by term: a pair holds at most this fraction of any one a[i, k] * b[k, j].
    weight = np.array([(share * b.share).max(axis=1) for share in a.share])
    needed = weight > 0
    if tolerance:
        # Line by line: a pair's product is at most that of its norms (Cauchy-Schwarz), and
        # |a| @ |b| is least when large magnitudes meet small ones (the rearrangement inequality).
        floor = (a.floor * b.floor[::-1]).sum()
        if floor > _LEAST_FLOOR:
            weight = np.minimum(weight, a.norm[:, None] * b.norm / floor)
        order = np.argsort(weight, axis=None, kind="stable")
        needed.flat[order[np.cumsum(weight.flat[order]) <= tolerance]] = False
    return [(s, t) for s, t in np.argwhere(needed).tolist()]


def sum_levels(levels: dict[int, np.ndarray], scale: np.ndarray) -> np.ndarray:
    """2**scale * the sum of levels[n] * 256**-n, rounded once to float64. It uses up `levels`.

    The sum is made in integers, so no partial sum overflows, underflows or rounds.
    """
    # From the last level up, carry everything above one byte.
    total = np.zeros(scale.shape, np.int64)
    low_bytes = []
    for level in range(max(levels, default=0), 0, -1):
        total += levels.pop(level, 0)
        low_bytes.append(total.astype(np.uint8))
        total >>= 8
    total += levels.pop(0, 0)

    # From the first level down, append bytes until an element has more bits than float64 keeps.
    # Later bytes only set its lowest bit, which is all that rounding needs to know of them.
    scale = scale.copy()
    for byte in reversed(low_bytes):
        has_room = np.abs(total) < 2**55
        total = np.where(has_room, total * 256 + byte, total | (byte != 0))
        scale -= np.int8(8) * has_room
    return np.ldexp(total.astype(np.float64), scale)
