"""LiteX's cores, which are written in Migen, as part of an Amaranth design.

The two languages have the same statements, so one is copied into the other. Unlike generated
Verilog, the copy runs in every simulator, takes a clock enable, and is part of a circuit's digest.
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Shape, Signal
from amaranth.lib import memory
from litex.build.io import SDRInput, SDROutput
from migen import Module as MigenModule
from migen.fhdl import specials, tools
from migen.fhdl import structure as fhdl

_UNARY: dict[str, Any] = {"~": operator.invert, "-": operator.neg}
_BINARY: dict[str, Any] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul},
    **{"&": operator.and_, "|": operator.or_, "^": operator.xor},
    **{"<<<": lambda a, b: a << b.as_unsigned(), ">>>": lambda a, b: a >> b.as_unsigned()},
    **{"==": operator.eq, "!=": operator.ne},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
}


def translate(
    m: Module, module: Any, domains: Mapping[str, str] | None = None
) -> Callable[[Any], Any]:
    """Add a Migen module to `m`, and return a function from its values to their copies.

    Each of its clock domains becomes `sync`, unless `domains` gives it another name.
    """
    registers = dict.fromkeys([SDRInput, SDROutput], _PinRegister)
    fragment, _ = tools.lower_specials(registers, module.get_fragment())
    copy = _Copy(m, domains or {})
    copy.statements("comb", fragment.comb)
    for name in sorted(fragment.sync):
        copy.statements(copy.domain(name), fragment.sync[name])
    # A set has no order of its own, and a netlist must come out the same each time.
    for number, special in enumerate(sorted(fragment.specials, key=lambda s: s.duid)):
        if isinstance(special, specials.Memory):
            m.submodules[f"memory_{number}"] = copy.memory(special)
        elif not isinstance(special, specials._MemoryPort):  # noqa: SLF001
            raise TypeError(f"Migen's {type(special).__name__} has no copy in Amaranth")
    return copy.value


class _PinRegister:
    """A register beside a pin is a register like any other."""

    @staticmethod
    def lower(special: Any) -> Any:
        module = MigenModule()
        module.sync += special.o.eq(special.i)
        return module


class _Copy:
    def __init__(self, m: Module, domains: Mapping[str, str]) -> None:
        self._m, self._domains = m, domains
        self._signals: dict[int, Signal] = {}

    def domain(self, name: str) -> str:
        return self._domains.get(name, "sync")

    def value(self, node: Any) -> Any:
        match node:
            case fhdl.Constant():
                return Const(node.value, Shape(node.nbits, node.signed))
            case fhdl.Signal():
                return self._signal(node)
            case fhdl.Cat():
                return Cat(self.value(part) for part in node.l)
            case fhdl.Replicate():
                return self.value(node.v).replicate(node.n)
            case fhdl._Slice():  # noqa: SLF001
                return self.value(node.value)[node.start : node.stop]
            case fhdl._ArrayProxy():  # noqa: SLF001
                key, last = self.value(node.key), len(node.choices) - 1
                return Array(map(self.value, node.choices))[Mux(key < last, key, last)]
            case fhdl._Operator():  # noqa: SLF001
                operands = [self.value(operand) for operand in node.operands]
                if node.op == "m":
                    return Mux(*operands)
                return (_UNARY if len(operands) == 1 else _BINARY)[node.op](*operands)
        raise TypeError(f"Migen's {type(node).__name__} has no copy in Amaranth")

    def _signal(self, signal: Any) -> Signal:
        if signal.duid not in self._signals:
            shape = Shape(signal.nbits, signal.signed)
            self._signals[signal.duid] = Signal(
                shape,
                name=signal.name_override or signal.backtrace[-1][0] or "unnamed",
                init=Const(signal.reset.value, shape).value,
                reset_less=signal.reset_less,
            )
        return self._signals[signal.duid]

    def statements(self, domain: str, body: Any) -> None:
        m = self._m
        for node in tools.flat_iteration(body):
            match node:
                case fhdl._Assign():  # noqa: SLF001
                    m.d[domain] += self.value(node.l).eq(self.value(node.r))
                case fhdl.If():
                    with m.If(self.value(node.cond)):
                        self.statements(domain, node.t)
                    with m.Else():
                        self.statements(domain, node.f)
                case fhdl.Case():
                    with m.Switch(self.value(node.test)):
                        for key, case in node.cases.items():
                            if isinstance(key, fhdl.Constant):
                                with m.Case(key.value):
                                    self.statements(domain, case)
                        with m.Default():
                            self.statements(domain, node.cases.get("default", []))
                case _:
                    raise TypeError(f"Migen's {type(node).__name__} has no copy in Amaranth")

    def memory(self, original: Any) -> memory.Memory:
        ram = memory.Memory(shape=original.width, depth=original.depth, init=original.init or [])
        writers = []
        for port in original.ports:
            if port.we is not None:
                domain, lanes = self.domain(port.clock.cd), port.we_granularity or None
                writers.append(writer := ram.write_port(domain=domain, granularity=lanes))
                self._m.d.comb += [
                    writer.addr.eq(self.value(port.adr)),
                    writer.data.eq(self.value(port.dat_w)),
                    writer.en.eq(self.value(port.we)),
                ]
        for port in original.ports:
            domain = "comb" if port.async_read else self.domain(port.clock.cd)
            transparent = port.mode == specials.WRITE_FIRST
            seen = [writer for writer in writers if transparent and writer.domain == domain]
            reader = ram.read_port(domain=domain, transparent_for=seen)
            self._m.d.comb += reader.addr.eq(self.value(port.adr))
            self._m.d.comb += self.value(port.dat_r).eq(reader.data)
            if port.re is not None:
                self._m.d.comb += reader.en.eq(self.value(port.re))
        return ram
