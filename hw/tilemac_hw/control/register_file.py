"""A register map from the spec, as gateware."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.registers import Access, Register, RegisterMap

from .wishbone import WISHBONE

#: A pipelined read first picks one word in each group of 2**this, and then picks the group.
_GROUP_BITS = 3


def flags(bits: Mapping[Any, Any]) -> Value:
    """A register's value from its one-bit parts, each given under its flag in the spec."""
    by_place = {flag.bit_length() - 1: bit for flag, bit in bits.items()}
    return Cat(by_place.get(place, 0) for place in range(max(by_place) + 1))


def _port(register: Register) -> wiring.Signature:
    members = {}
    if Access.STORED in register.access:
        members["value"] = Out(register.width)
    if Access.READ in register.access:
        members["value"] = In(register.width)
    if Access.WRITE in register.access:
        members["written"] = Out(1)
    return wiring.Signature(members)


class RegisterFile(wiring.Component):
    """Gives each register a port in `registers`, or an array of them if each context has one.

    A port's `value` is an input for a READ register and an output for a STORED one, which obeys
    byte strobes. For a WRITE register, `written` is set for a cycle while `data` holds the word.
    Reading or writing a register that cannot be, or an address with none, is answered with `err`.

    Latency: 1 cycle, or 2 if `pipelined`, which keeps a large map off the critical path.
    """

    def __init__(
        self, registers: RegisterMap, *, contexts: int, address_bits: int, pipelined: bool = False
    ) -> None:
        self._word_bits, self._pipelined = address_bits - 2, pipelined
        members = {
            r.name: Out(_port(r)).array(contexts) if r.per_context else Out(_port(r))
            for r in registers
        }
        super().__init__(
            {"bus": In(WISHBONE), "registers": Out(wiring.Signature(members)), "data": Out(32)}
        )
        #: Each register and its port, by the number of its word.
        self._words: dict[int, tuple[Register, Any]] = {}
        for register in registers:
            ports = getattr(self.registers, register.name)
            for context, port in enumerate(ports if register.per_context else [ports]):
                self._words[register.of(context) // 4] = register, port

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bus, word = self.bus, self.bus.adr[: self._word_bits]
        readable = {n: port.value for n, (_, port) in self._words.items() if hasattr(port, "value")}
        start = Signal()
        m.d.sync += bus.ack.eq(0)
        if self._pipelined:
            m.d.sync += start.eq(bus.stb & ~start & ~bus.ack)
            choices, choice = self._pick_in_groups(m, readable), word[_GROUP_BITS:]
        else:
            m.d.comb += start.eq(bus.stb & ~bus.ack)
            choices, choice = readable, word

        for _, port in self._words.values():
            if hasattr(port, "written"):
                m.d.sync += port.written.eq(0)
        with m.If(start):
            m.d.sync += [bus.ack.eq(1), bus.err.eq(1)]
            with m.If(bus.we):
                self._write(m, word)
            with m.Else():
                _pick(m, choice, choices, bus.dat_r)
                self._allow_read(m, word)
        return m

    def _pick_in_groups(self, m: Module, readable: dict[int, Signal]) -> dict[int, Signal]:
        groups: dict[int, dict[int, Signal]] = defaultdict(dict)
        for number, value in readable.items():
            group, place = divmod(number, 1 << _GROUP_BITS)
            groups[group][place] = value
        picked = {}
        with m.If(self.bus.stb):
            for group, values in groups.items():
                width = max(map(len, values.values()))
                picked[group] = Signal(width, name=f"group_{group}", reset_less=True)
                _pick(m, self.bus.adr[:_GROUP_BITS], values, picked[group])
        return picked

    def _allow_read(self, m: Module, word: Any) -> None:
        with m.Switch(word):
            for number, (register, port) in self._words.items():
                if hasattr(port, "value"):
                    with m.Case(number):
                        m.d.sync += self.bus.err.eq(0)
                        if Access.WAITS in register.access:
                            m.d.sync += self.bus.ack.eq(port.value.any())

    def _write(self, m: Module, word: Any) -> None:
        bus = self.bus
        m.d.sync += self.data.eq(bus.dat_w)
        with m.Switch(word):
            for number, (register, port) in self._words.items():
                if Access.WRITE in register.access:
                    with m.Case(number):
                        m.d.sync += [bus.err.eq(0), port.written.eq(1)]
                elif Access.STORED in register.access:
                    with m.Case(number):
                        m.d.sync += bus.err.eq(0)
                        for low in range(0, register.width, 8):
                            with m.If(bus.sel[low // 8]):
                                m.d.sync += port.value[low : low + 8].eq(bus.dat_w[low : low + 8])


def _pick(m: Module, choice: Any, values: dict[int, Signal], into: Signal) -> None:
    with m.Switch(choice):
        for number, value in values.items():
            with m.Case(number):
                m.d.sync += into.eq(value)
        with m.Default():
            m.d.sync += into.eq(0)
