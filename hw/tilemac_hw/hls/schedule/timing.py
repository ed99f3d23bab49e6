"""How long each operation takes, with its wires, on the slowest grade of ECP5. All in ns.

These are the delays of operations alone. `luts.py` finds those of logic that shares LUTs.
"""

from typing import NamedTuple

from ..ir.graph import Kind, Op, width

#: A flip-flop's output delay and setup time, which every cycle pays.
REGISTER = 1.2
LUT = 1.1
_CARRY_BIT = 0.05
#: A hard multiplier, the long wires to it and back, and a multiplexer in case it is shared.
_MULTIPLIER = 7.0
_BLOCK_RAM = 5.8
#: What the logic in front of an input port may take.
_PORT = 2.0
#: Deeper memories and tables go into block RAM.
LUT_RAM_WORDS = 64
#: From a port's handshake to the enable of every register.
STALL = 3 * LUT


class Model(NamedTuple):
    """What a scheduler assumes."""

    #: Whether it maps logic to LUTs, and follows single words through a loop's sweeps of a RAM.
    detailed: bool
    #: The share of a cycle that it leaves for wires that turn out long.
    margin: float = 0

    def chain_ns(self, clock_mhz: float) -> float:
        """What the operations of one cycle may take."""
        return 1000 / clock_mhz * (1 - self.margin) - REGISTER


#: The scheduler of the released versions. Their custom units are known by its schedules.
RELEASED = Model(detailed=False)
TIGHT = Model(detailed=True)
#: The safest first. A schedule has the first of these that costs no cycle of II and no multiplier.
MARGINS = (Model(True, 0.15), Model(True, 0.07))


def is_rom(op: Op) -> bool:
    """Whether a table is large enough to be read through a register."""
    return op.kind is Kind.LOOKUP and len(op.detail) > LUT_RAM_WORDS


def is_registered(op: Op) -> bool:
    """Whether its value comes in the cycle after its arguments."""
    return op.kind in (Kind.MUL, Kind.LOAD) or is_rom(op)


def delay(op: Op) -> float:
    """From its arguments to its value, or to its register if it has one."""
    match op.kind:
        case Kind.ADD | Kind.SUB:
            return LUT + 0.4 + _CARRY_BIT * op.bits
        case Kind.LT | Kind.EQ:
            if op.kind is Kind.LT and op.args[1].equals(0):
                return 0  # It is the sign bit.
            return LUT + 0.4 + _CARRY_BIT * max(width(*arg.range) for arg in op.args)
        case Kind.MUL:
            return _MULTIPLIER
        case Kind.LOOKUP if not is_rom(op):
            return LUT * (1 + (len(op.detail) > 16))
        case Kind.AND | Kind.OR | Kind.XOR if op.args[1].is_const:
            return 0
        case Kind.AND | Kind.OR | Kind.XOR | Kind.SELECT | Kind.CARRY | Kind.STATE:
            return LUT
        case Kind.LOAD | Kind.STORE | Kind.LOOKUP:
            return LUT
        case Kind.READ:
            return _PORT
    return 0


def after_register(op: Op) -> float:
    """How much later than a flip-flop's a registered operation's value comes."""
    deep = is_rom(op) or (op.kind is Kind.LOAD and op.detail.depth > LUT_RAM_WORDS)
    return _BLOCK_RAM if deep else 0


def sharing(turns: int) -> float:
    """What a multiplier's multiplexer adds to `delay`. A LUT takes two turns, or joins four."""
    return LUT * (max((turns - 1).bit_length(), 1) // 2)
