"""How long each operation takes, with its wires, on the slowest grade of ECP5. All in ns."""

from ..ir.graph import Kind, Op, width

#: A flip-flop's output delay and setup time, which every cycle pays.
REGISTER = 1.2
_LUT = 1.1
_CARRY_BIT = 0.05
#: A hard multiplier, the long wires to it and back, and a multiplexer in case it is shared.
_MULTIPLIER = 7.0
_BLOCK_RAM = 5.8
#: What the logic in front of an input port may take.
_PORT = 2.0
#: Deeper memories and tables go into block RAM.
_LUT_RAM_WORDS = 64


def is_rom(op: Op) -> bool:
    """Whether a table is large enough to be read through a register."""
    return op.kind is Kind.LOOKUP and len(op.detail) > _LUT_RAM_WORDS


def is_registered(op: Op) -> bool:
    """Whether its value comes in the cycle after its arguments."""
    return op.kind in (Kind.MUL, Kind.LOAD) or is_rom(op)


def delay(op: Op) -> float:
    """From its arguments to its value, or to its register if it has one."""
    match op.kind:
        case Kind.ADD | Kind.SUB:
            return _LUT + 0.4 + _CARRY_BIT * op.bits
        case Kind.LT | Kind.EQ:
            if op.kind is Kind.LT and op.args[1].equals(0):
                return 0  # It is the sign bit.
            return _LUT + 0.4 + _CARRY_BIT * max(width(*arg.range) for arg in op.args)
        case Kind.MUL:
            return _MULTIPLIER
        case Kind.LOOKUP if not is_rom(op):
            return _LUT * (1 + (len(op.detail) > 16))
        case Kind.AND | Kind.OR | Kind.XOR if op.args[1].is_const:
            return 0
        case Kind.AND | Kind.OR | Kind.XOR | Kind.SELECT | Kind.CARRY:
            return _LUT
        case Kind.LOAD | Kind.STORE | Kind.LOOKUP:
            return _LUT
        case Kind.READ:
            return _PORT
    return 0


def after_register(op: Op) -> float:
    """How much later than a flip-flop's a registered operation's value comes."""
    deep = is_rom(op) or (op.kind is Kind.LOAD and op.detail.depth > _LUT_RAM_WORDS)
    return _BLOCK_RAM if deep else 0
