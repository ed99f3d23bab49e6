"""Functions at the corners of the subset, for co-simulation."""

import math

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


@hls.function(ii="min", multipliers=1)
def early_operands(a: hls.Int(20), b: hls.Int(19)) -> Wide:
    """All four parts of the product have their operands a cycle before their turns."""
    return a * b


@hls.function(ii="min", multipliers=1)
def early_and_late_operands(a: Row, b: I8, c: hls.UInt(5)) -> hls.Int(24):
    """One multiplier serves a loop and the call. A product is too late for the register."""
    total = I8(I8(b * c) * b) * c
    for x in a:
        total += I8(x * b) * c + x * c + x * x
    return total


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


Bytes, Fine = hls.Stream(I8), hls.Fixed(12, 4, rounding="rnd_conv", overflow="sat")


@hls.function(ii=1)
def counted_bits(x: hls.Int(19), n: hls.UInt(2)) -> (I8, I8, hls.UInt(16), I8):
    joined = hls.concat((hls.bits(x, 4 * n + 3, 4 * n), 4), (-1, 2), (x, 9), (hls.bits(x, 30), 1))
    return x.bit_count(), int.bit_length(x), joined, math.isqrt(x & 1023) + (5).bit_length()


@hls.function(ii=1)
def functions_of_fixed_point(x: hls.Fixed(9, 4)) -> (Fine, Fine, Fine, Fine):
    root = hls.sqrt(x, Fine) if x >= 0 else hls.sqrt(-x)
    return (
        root,
        hls.reciprocal(x, Fine) if x else 0,
        hls.reciprocal(x) if x else 0,
        hls.exp(x, Fine),
    )


@hls.function(ii="min")
def run_lengths(source: Bytes, sink: Bytes):
    """It reads only now and then, so its calls start unasked."""
    left, value = hls.static(hls.UInt(2)), hls.static(I8)
    if left.value == 0:
        value.value = source.read()
        left.value = value.value & 3
    else:
        left.value -= 1
    sink.write(value.value)


@hls.function(ii=1)
def decimate(source: Bytes, even: Bytes, odd: Bytes):
    phase = hls.static(hls.UInt(1), initial=1)
    if phase.value:
        even.write(source.read())
    else:
        x = source.read()
        if x < 0:
            odd.write(-x)
        elif x & 1:
            odd.write(x)
    phase.value += 1


@hls.function(pipeline={"_": 1})
def packet(source: Bytes, sink: Bytes) -> I8:
    """A length, then so many items; it gives a header, the positive items, and a trailer."""
    sink.write(85)
    total = 0
    for _ in range(source.read() & 7):
        x = source.read()
        if x > 0:
            sink.write(x)
        total += x
    sink.write(total)
    return total


def running_total(x):
    total = hls.static(hls.Int(10), initial=-5)
    total.value += x
    return total.value


@hls.function(ii="min", partition={"past": hls.cyclic(2)})
def delay_line(a: Row) -> (I8, hls.Int(10)):
    past, at = hls.static(I8, 6, initial=[1, 2, 3, 4, 5, -6]), hls.static(hls.UInt(3))
    for x in a:
        total = running_total(x)
    old, past[at.value % 6] = past[at.value % 6], total
    at.value += 1
    return old, total


@hls.function(ii="min")
def shifted_frame(image: hls.Array(I8, 3, 4)) -> (hls.Array(I8, 3, 4), hls.Array(I8, 2, 2)):
    """The loops go past the argument's ends, and reach neither result's in every iteration."""
    marks, halves = hls.zeros(I8, 3, 4), hls.zeros(I8, 2, 2)
    for y in range(4):
        for x in range(4):
            pixel = image[y][x] if y < 3 else 7
            if y >= 2 and x >= 2 and pixel > 0:
                marks[y - 2][x - 1] = pixel
            if y % 2 or x % 2:
                continue
            if x == 0:
                halves[y // 2][0] = pixel
            else:
                halves[y // 2][x // 2] = -pixel
    return marks, halves


@hls.function(ii="min")
def positives(a: hls.Array(I8, 2, 3)) -> (hls.Array(I8, 6), I8):
    kept, count = hls.zeros(I8, 6), 0
    for row in a:
        for x in row:
            if x > 0:
                kept[count] = x
                count += 1
    return kept, count


@hls.function(ii="min")
def scaled(a: Row, weights: Row, by: I8) -> Row:
    out = hls.zeros(I8, 4)
    for i in range(4):
        out[i] = a[i] * weights[i] + by
    return out


@hls.dataflow
def twice(a: Row, by: I8) -> Row:
    return scaled(scaled(a, [1, 2, 3, 4], by), [1, -1, 1, -1], 3)


@hls.dataflow(depth={"a": 70})
def regions_in_a_region(a: Row, by: I8) -> (Row, I8):
    first, _ = delay_line(a)
    second, _ = delay_line(a)
    return scaled(twice(a, first), a, by), second
