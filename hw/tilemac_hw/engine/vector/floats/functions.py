"""The float lanes' functions: find a position on a curve, read its quadratic there, and round."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.floats import Function
from tilemac_spec.segments import (
    COEFFICIENT_BITS,
    PLACE_BITS,
    POSITION_BITS,
    VALUE_BITS,
    Curve,
    segments,
)

from ...float32 import BIAS
from .arithmetic import (
    EXPONENT_BITS,
    ROUND_LATENCY,
    Flags,
    Stages,
    exponent,
    is_nan,
    is_zero,
    rounded,
    significand,
)

_C0, _C1, _C2 = COEFFICIENT_BITS
_SEGMENT = data.StructLayout({"c0": _C0, "c1": signed(_C1), "c2": signed(_C2)})
#: A logarithm has up to 8 bits before the point.
_MAGNITUDE_BITS = 8 + VALUE_BITS
#: The biased exponent of such a magnitude's top bit.
_TOP = BIAS + 7
_CURVE_STAGES = 6
#: REMAINDER reads no curve, and skips those stages.
REMAINDER_LATENCY = 3 + ROUND_LATENCY
LATENCY = REMAINDER_LATENCY + _CURVE_STAGES


def _by(function: Any, choices: dict[Function, Any], otherwise: Any) -> Any:
    for name, choice in choices.items():
        otherwise = Mux(function == name, choice, otherwise)
    return otherwise


class Functions(wiring.Component):
    """Any `function` but NONE and ABS, in each lane. It must be steady while they work.

    Each lane has three 18 x 18 multipliers. `results` are left for the caller to register when
    `done`, which counts in LATENCY. It never stalls.
    """

    def __init__(self, lanes: int) -> None:
        super().__init__(
            {"function": In(range(len(Function))), "valid": In(1), "values": In(32).array(lanes)}
            | {"done": Out(1), "results": Out(32).array(lanes)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        masks = [(1 << bits) - 1 for bits in COEFFICIENT_BITS]
        words = [
            c0 | (c1 & masks[1]) << _C0 | (c2 & masks[2]) << _C0 + _C1 for c0, c1, c2 in segments()
        ]
        m.submodules.table = table = memory.Memory(
            shape=_SEGMENT.size, depth=len(words), init=words
        )
        exact = self.function == Function.REMAINDER
        front = Stages.following(m, self.valid, 3, "front")
        curve = Stages.following(m, front.valid[-1] & ~exact, _CURVE_STAGES + 1, "curve")
        arrived = Mux(exact, front.valid[-1], curve.valid[-1])
        back = Stages.following(m, arrived, 1 + ROUND_LATENCY, "back")
        m.d.comb += self.done.eq(back.valid[-1])

        for x, result in zip(self.values, self.results, strict=True):
            # |x| with POSITION_BITS below the point, as far as 32 bits hold it.
            distance = (BIAS + 31 - exponent(x))[:8]
            fixed = front(0, "fixed", Cat(Const(0, 32), significand(x)) >> distance, 32)
            x = front(0, "x", x)
            negated = (self.function == Function.EXP2) & x[31]
            fixed, x = front(1, "fixed", Mux(negated, ~fixed + 1, fixed), 32), front(1, "x", x)
            value = self._read(m, curve, table.read_port(), self._position(x, fixed))
            on_curve = self._on_curve(curve, x, fixed, value)
            parts = zip(("magnitude", "top", "flags"), _remainder(x, fixed), on_curve, strict=True)
            widths = _MAGNITUDE_BITS, EXPONENT_BITS, 3
            number = [
                back(0, name, Mux(exact, remainder, other), bits)
                for (name, remainder, other), bits in zip(parts, widths, strict=True)
            ]
            m.d.comb += result.eq(rounded(back.after(1), *number))
        return m

    def _position(self, x: Signal, fixed: Signal) -> Any:
        """Where to read the table: a position, with its curve's number above it."""
        fraction = Cat(Const(0, POSITION_BITS - 23), x[:23])
        return _by(
            self.function,
            {
                Function.EXP2: Cat(fixed[:POSITION_BITS], Const(Curve.EXP2.value)),
                Function.LOG2: Cat(fraction, Const(Curve.LOG2.value)),
                Function.RECIPROCAL: Cat(fraction, Const(Curve.RECIPROCAL.value)),
                Function.RSQRT: Cat(
                    fraction, Mux(x[23], Curve.RSQRT.value, Curve.HALF_RSQRT.value)
                ),
            },
            fixed[2 : POSITION_BITS + 3],
        )

    def _read(self, m: Module, at: Stages, port: Any, position: Any) -> Signal:
        """The quadratic's value. A block RAM's output and each multiplier get a stage alone."""
        m.d.comb += [port.en.eq(at.valid[0]), port.addr.eq(position[PLACE_BITS:])]
        segment = _SEGMENT(at(1, "segment", port.data))
        t = at.carried(range(2), "t", position[:PLACE_BITS])
        bend = at(2, "bend", (segment.c2 * t)[PLACE_BITS:].as_signed())
        slope = at(3, "slope", at(2, "c1", segment.c1) + bend, signed(_C1))
        rise = at(4, "rise", (slope * at.carried(range(2, 4), "t", t))[PLACE_BITS:].as_signed())
        return at(5, "value", at.carried(range(2, 5), "c0", segment.c0) + rise, _C0 + 1)

    def _on_curve(self, at: Stages, x: Signal, fixed: Signal, value: Signal) -> list[Any]:
        """The result as `rounded` takes it. All but the value is known at once, and waits."""
        function, negative, zero, nan = self.function, x[31], is_zero(x), is_nan(x)
        biased, special = exponent(x), exponent(x).all()
        flags = {
            Function.EXP2: Flags(Const(0), ~negative & (biased >= BIAS + 7), nan),
            Function.LOG2: Flags(biased < BIAS, zero | special, nan | negative & ~zero),
            Function.RECIPROCAL: Flags(negative, zero, nan),
            Function.RSQRT: Flags(negative, zero, nan | negative & ~zero),
        }
        # The power of two that the value is scaled by; for a logarithm, its whole part.
        powers = {
            Function.EXP2: fixed[POSITION_BITS:].as_signed(),
            Function.LOG2: biased - BIAS,
            Function.RECIPROCAL: BIAS - biased,
            Function.RSQRT: 64 - ((biased + 1) >> 1),
        }
        ends = {Function.EXP2: biased >= BIAS + 7, Function.NORMAL_CDF: biased >= BIAS + 3}
        stages = range(_CURVE_STAGES)
        plain = Flags(Const(0), nan=nan).bits()
        flags = at.carried(
            stages, "flags", _by(function, {f: v.bits() for f, v in flags.items()}, plain)
        )
        power = at.carried(stages, "power", _by(function, powers, 0)[:9].as_signed())
        vanishes = at.carried(stages, "vanishes", _by(function, ends, special))
        lower_tail = at.carried(stages, "lower_tail", negative)

        kept = Mux(vanishes | value[-1], 0, value)
        is_log, is_cdf = function == Function.LOG2, function == Function.NORMAL_CDF
        whole = Mux(is_log, Mux(power[-1], -power, power), is_cdf & ~lower_tail)[:8]
        subtracts = Mux(is_log, power[-1], is_cdf & ~lower_tail)
        addend = kept ^ subtracts.replicate(_MAGNITUDE_BITS)
        magnitude = Cat(subtracts, Const(0, VALUE_BITS - 1), whole) + addend
        return [magnitude, _TOP + Mux(is_log, 0, power), flags]


def _remainder(x: Signal, fixed: Signal) -> list[Any]:
    """The result as `rounded` takes it. From a half on, `fixed` has lost none of x's bits."""
    point = POSITION_BITS
    small, fraction = exponent(x) < BIAS - 1, fixed[:point]
    up = fraction[-1] & (fraction[:-1].any() | fixed[point])
    magnitude = Mux(small, significand(x), Mux(up, (~fraction + 1)[:point], fraction))
    negative = Mux(small, x[31] & ~is_zero(x), (x[31] ^ up) & fraction.any())
    top = Mux(small, exponent(x), BIAS - 1) + (_MAGNITUDE_BITS - point)
    return [magnitude, top, Flags(negative, nan=exponent(x).all()).bits()]
