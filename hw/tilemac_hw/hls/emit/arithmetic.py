"""Sums and comparisons, in the forms that synthesis makes shortest."""

from amaranth import Cat, Const, Value

from .shared import resized

#: Any function of so many bits is one LUT, which is quicker than the way into a carry chain.
_LUT_INPUTS = 4


def _is_tiny(*operands: Value) -> bool:
    return sum(len(x) for x in operands if not isinstance(x, Const)) <= _LUT_INPUTS


def less_than(a: Value, b: Value) -> Value:
    """The sign of a difference. `<` would take carries from inside the chain, which splits it."""
    return a < b if _is_tiny(a, b) else (a - b)[-1]


def add(a: Value, b: Value, bits: int, *, subtract: bool) -> Value:
    """A sum or a difference, of which only the low `bits` are used."""
    if (
        not _is_tiny(*(x if isinstance(x, Const) else x[:bits] for x in (a, b)))
        or bits > 2 * _LUT_INPUTS
    ):
        return a - b if subtract else a + b
    digits, carry = [], Value.cast(subtract)
    for x, y in zip(
        resized(a, bits), ~resized(b, bits) if subtract else resized(b, bits), strict=True
    ):
        digits.append(x ^ y ^ carry)
        carry = x & y | carry & (x ^ y)
    return Cat(digits)
