"""Division, variable shifts, rounding and overflow, out of the IR's few operations."""

from ..errors import Refusal
from ..language.scalars import Scalar
from .builder import MOST_BITS, Builder
from .graph import Kind, Op, Port, width
from .linear import Linear, linear

#: Comparisons choose between so many quotients.
_MOST_COMPARED = 3


def divide(b: Builder, a: Op, divisor: Op) -> tuple[Op, Op]:
    """Python's `divmod`, for a divisor that is not 0. Whichever half is not used costs nothing."""
    if divisor.low < 0:
        flip = b.lt(divisor, b.const(0))
        size = b.narrow(negate_if(b, flip, divisor), (1, max(-divisor.low, divisor.high)))
        quotient, rest = divide(b, negate_if(b, flip, a), size)
        return quotient, negate_if(b, flip, rest)
    divisor = b.narrow(divisor, (1, max(divisor.high, 1)))
    if divisor.is_const:
        return _by_constant(b, a, divisor.low)
    # Rounding down, a // d is ~(~a // d), which leaves only natural numbers to divide.
    ones = b.negate(b.lt(a, b.const(0)))
    natural = b.narrow(b.bitwise(Kind.XOR, a, ones), (0, max(a.high, ~a.low)))
    quotient, rest = _long_division(b, natural, divisor)
    corners = [x // y for x in a.range for y in divisor.range]
    quotient = b.narrow(b.bitwise(Kind.XOR, quotient, ones), (min(corners), max(corners)))
    rest = b.add(b.bitwise(Kind.XOR, rest, ones), b.both(divisor, ones))
    return quotient, b.narrow(rest, (0, divisor.high - 1))


def _by_constant(b: Builder, a: Op, divisor: int) -> tuple[Op, Op]:
    # An index such as 8 * i + 3 falls apart by itself, which is what puts it in a known bank.
    form = linear(a)
    multiples = {term: k // divisor for term, k in form.terms.items() if k % divisor == 0}
    rest = form.plus(Linear(multiples), -divisor)
    whole = rest.range[0] // divisor
    if divisor > 1 and whole == rest.range[1] // divisor:
        quotient = b.narrow(b.sum(Linear(multiples, whole)), (a.low // divisor, a.high // divisor))
        return quotient, b.sum(Linear(rest.terms, rest.constant - whole * divisor))
    if divisor & (divisor - 1) == 0:
        mask = b.wrap(a, (0, divisor - 1)) if divisor > 1 else b.const(0)
        return b.shr(a, divisor.bit_length() - 1), mask
    # A static that goes round a ring cannot wait for a multiplier. Any other remainder keeps the
    # circuit by which released versions know a custom unit.
    multiples_met = range(a.low // divisor, a.high // divisor + 1)
    if not multiples_met[_MOST_COMPARED:] and any(term.kind is Kind.STATE for term in form.terms):
        return _by_comparing(b, a, divisor, multiples_met)
    # The reciprocal, rounded up, errs by less than 1 / divisor over the whole range.
    base = min(a.low // divisor, 0)
    natural = b.sub(a, b.const(base * divisor))
    places = width(*natural.range) + divisor.bit_length()
    scaled = b.mul(natural, b.const(-(-(1 << places) // divisor)))
    quotient = b.add(b.shr(scaled, places), b.const(base))
    return quotient, b.narrow(b.sub(a, b.scale(quotient, divisor)), (0, divisor - 1))


def _by_comparing(b: Builder, a: Op, divisor: int, quotients: range) -> tuple[Op, Op]:
    quotient, rest = b.const(quotients[0]), b.sub(a, b.const(quotients[0] * divisor))
    for larger in quotients[1:]:
        short = b.lt(a, b.const(larger * divisor))
        quotient = b.select(short, quotient, b.const(larger))
        rest = b.select(short, rest, b.sub(a, b.const(larger * divisor)))
    return quotient, b.narrow(rest, (0, divisor - 1))


def _long_division(b: Builder, a: Op, divisor: Op) -> tuple[Op, Op]:
    rest, digits = b.const(0), []
    for position in reversed(range(width(*a.range))):
        rest = b.either(b.shl(rest, 1), b.bit(a, position))
        less = b.sub(rest, divisor)
        short = b.lt(less, b.const(0))
        rest = b.narrow(b.select(short, rest, less), (0, min(rest.high, divisor.high - 1)))
        digits.append(b.invert(short))
    return b.pack(digits[::-1], 1), rest


def divide_towards_zero(b: Builder, a: Op, divisor: Op) -> Op:
    """The quotient as C rounds it."""
    signs = [b.lt(x, b.const(0)) for x in (a, divisor)]
    quotient, _ = divide(b, magnitude(b, a), magnitude(b, divisor))
    return negate_if(b, b.bitwise(Kind.XOR, *signs), quotient)


def negate_if(b: Builder, condition: Op, a: Op) -> Op:
    return b.select(condition, b.negate(a), a)


def magnitude(b: Builder, a: Op) -> Op:
    return b.narrow(negate_if(b, b.lt(a, b.const(0)), a), (0, max(-a.low, a.high)))


def shift(b: Builder, a: Op, places: Op, *, left: bool) -> Op:
    """A shift by a number that is not negative: one stage for each of its bits."""
    step = b.shl if left else b.shr
    if places.is_const:
        return step(a, places.low)
    if left and places.high > MOST_BITS // 2:
        raise Refusal(
            f"this can shift left by {places.high:,} places; limit the count, as in x << (n & 31)"
        )
    ends = [x << n if left else x >> n for x in a.range for n in places.range]
    for position in range(width(*places.range)):
        a = b.select(b.bit(places, position), step(a, 1 << position), a)
    return b.narrow(a, (min(ends), max(ends)))


def drop_bits(b: Builder, a: Op, places: int, rounding: str) -> Op:
    """`a` / 2**`places`, rounded: something is added, and the sum is rounded down."""
    if places <= 0:
        return b.shl(a, -places)
    half, negative = 1 << (places - 1), b.lt(a, b.const(0))
    match rounding:
        case "trn":
            nudge = b.const(0)
        case "trn_zero":
            nudge = b.select(negative, b.const(2 * half - 1), b.const(0))
        case "rnd" | "rnd_min_inf":
            nudge = b.const(half - (rounding != "rnd"))
        case _:
            ties_up = {
                "rnd_zero": negative,
                "rnd_inf": b.invert(negative),
                "rnd_conv": b.bit(a, places),
            }
            nudge = b.select(ties_up[rounding], b.const(half), b.const(half - 1))
    return b.shr(b.add(a, nudge), places)


def fit(b: Builder, a: Op, type: Scalar) -> Op:
    """`a`, brought into the type's range by its overflow mode."""
    low, high = type.limits
    if type.overflow == "wrap" or (low <= a.low and a.high <= high):
        return b.wrap(a, type.span)
    if type.overflow == "wrap_sm":
        folded = b.bitwise(Kind.XOR, b.bit(a, type.bits), b.bit(a, type.bits - 1))
        return b.wrap(b.bitwise(Kind.XOR, a, b.negate(folded)), type.span)
    under, over = b.lt(a, b.const(low)), b.lt(b.const(high), a)
    end = (
        b.const(0) if type.overflow == "sat_zero" else b.select(under, b.const(low), b.const(high))
    )
    return b.select(b.either(under, over), end, b.narrow(a, (low, high)))


def lanes(b: Builder, beat: Op, port: Port) -> list[Op]:
    """The numbers in a beat. Like any argument, each is converted to its type."""
    found = (b.lane(beat, index, port.element.span) for index in range(port.layout.banks))
    return [fit(b, lane, port.element) for lane in found]
