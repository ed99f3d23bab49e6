"""Functions at the corners of the subset, for co-simulation."""

from tilemac_hw import hls
from tilemac_hw.hls.language.scalars import OVERFLOWS, ROUNDINGS

I8, Wide, Q = hls.Int(8), hls.Int(70), hls.Fixed(7, 3)
Row = hls.Array(I8, 4)
GRID = ((1, 2, 3), (4, 5, 6))
MODES = [
    hls.Fixed(3, 2, rounding=rounding, overflow=overflow)
    for rounding, overflow in zip(ROUNDINGS, OVERFLOWS * 2, strict=False)
]


@hls.function(ii=1)
def conversions(x: Q) -> hls.Array(Q, len(MODES)):
    return [mode(x) for mode in MODES]


@hls.function(ii=1)
def signed_division(a: hls.Int(5), d: hls.Int(3)) -> (I8, I8, Q):
    if d == 0:
        return 0, 0, 0
    quotient, rest = divmod(a, d)
    return quotient, rest, Q(a) / d


@hls.function(ii=3)
def calls_take_turns(a: hls.Int(30), b: I8) -> Wide:
    return (a * b * b) + b * 85


@hls.function(ii="min")
def first_negative(a: Row) -> (I8, I8, Row):
    for index, value in enumerate(a, start=10):
        if value < 0:
            return index, value, a
        a[index - 10] = 0
    return -1, 0, a


def swap(a, i, j):
    a[i], a[j] = a[j], a[i]


@hls.function
def sort(a: Row) -> Row:
    for end in reversed(range(4)):
        for j in range(end):
            if a[j] > a[j + 1]:
                swap(a, j, j + 1)
    return a


@hls.function
def same(a: Row) -> Row:
    return a


@hls.function
def aliases(a: Row, k: hls.UInt(1)) -> (Row, Row, I8):
    copied, alias = same(a), a
    alias[k] = GRID[k][a[3] % 3]
    rows = [[0] * 2] * 2
    rows[k][0] = a[2]
    return a, copied, rows[1 - k][0]


@hls.function(ii="min")
def bits(x: Q) -> (Q, hls.UInt(2)):
    for i in range(3):
        shifted = (x.raw + i) << 4
    return Q.from_raw(x.raw ^ 5), shifted


@hls.function(ii="min")
def ring(a: hls.Array(I8, 9)) -> hls.Int(16):
    recent, at, total = hls.zeros(I8, 3), 0, 0
    for x in a:
        total += recent[at] * x
        recent[at] = x
        at += 1
        if at == 3:
            at = 0
    return total


def fold(items):
    half = len(items) // 2
    return fold(items[:half]) - fold(items[half:]) if half else items[0]


@hls.function(ii=4)
def recursion(a: Row, *, unused: I8 = 0) -> hls.Int(12):
    i = 5
    doubled = [2 * i for i in a]
    return fold(doubled) + i
