"""On-chip memory that reads and writes a run of bytes at any address."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from ..pipeline import delay
from .records import LOCAL_BITS

#: Cycles from a read's address to its data.
READ_LATENCY = 4

#: Nothing reads a word in the cycle that writes it, so synthesis need not order the two.
UNORDERED = {"no_rw_check": 1}


def write_layout(count: int) -> data.StructLayout:
    """Byte i of `data` goes to `address + i` if bit i of `mask` is set."""
    return data.StructLayout({"address": LOCAL_BITS, "data": 8 * count, "mask": count})


def read_signature(count: int) -> wiring.Signature:
    """A read port for `count` bytes, as the reader sees it."""
    return wiring.Signature({"enable": Out(1), "address": Out(LOCAL_BITS), "data": In(8 * count)})


def rotate_down(value: Any, steps: Any, *, unit: int) -> Any:
    """`value` rotated towards bit 0 by `steps` places of `unit` bits."""
    for weight, bit in enumerate(steps):
        value = Mux(bit, value.rotate_right(unit << weight), value)
    return value


def rotate_up(value: Any, steps: Any, *, unit: int) -> Any:
    """`value` rotated away from bit 0 by `steps` places of `unit` bits."""
    for weight, bit in enumerate(steps):
        value = Mux(bit, value.rotate_left(unit << weight), value)
    return value


class ScratchpadRam(wiring.Component):
    """One write and one read a cycle, neither aligned.

    Byte n lives in lane n % lanes, and each lane is a RAM with its own address. A run that starts
    in the middle of a row takes its tail from the next row of the lanes before its start, and a
    rotation puts the bytes in order. So the DMA needs no realignment, and a convolution's window
    can start at any byte.

    A write takes effect 2 cycles after `write_enable`. Reads take READ_LATENCY. It never stalls.
    """

    def __init__(self, *, size: int, write_bytes: int, read_bytes: int) -> None:
        self._lane_bits = ceil_log2(max(write_bytes, read_bytes))
        self._lanes = 1 << self._lane_bits
        self._depth = size // self._lanes
        self._write_bytes = write_bytes
        super().__init__(
            {
                "write_enable": In(1),
                "write": In(write_layout(write_bytes)),
                "read": In(read_signature(read_bytes)),
            }
        )

    def _rows(self, m: Module, address: Any, enable: Any, name: str) -> list[Any]:
        """Each lane's row for a run that starts at `address`, a cycle later."""
        bits = ceil_log2(self._depth)
        row = Signal(bits, name=f"{name}_row", reset_less=True)
        following = Signal(bits, name=f"{name}_following", reset_less=True)
        wrapped = Signal(self._lanes, name=f"{name}_wrapped", reset_less=True)
        with m.If(enable):
            m.d.sync += [
                row.eq(address[self._lane_bits :]),
                following.eq(address[self._lane_bits :] + 1),
                wrapped.eq(~((2**self._lanes - 1) << address[: self._lane_bits])),
            ]
        return [Mux(bit, following, row) for bit in wrapped]

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        write, read = self.write, self.read

        written = Signal(8 * self._write_bytes, reset_less=True)
        enables = Signal(self._lanes)
        mask = Cat(write.mask, Const(0, self._lanes - self._write_bytes))
        m.d.sync += enables.eq(0)
        with m.If(self.write_enable):
            offset = write.address[: ceil_log2(self._write_bytes)]
            m.d.sync += written.eq(rotate_up(write.data, offset, unit=8))
            m.d.sync += enables.eq(rotate_up(mask, write.address[: self._lane_bits], unit=1))
        write_rows = self._rows(m, write.address, self.write_enable, "write")
        read_rows = self._rows(m, read.address, read.enable, "read")

        found = []
        for lane in range(self._lanes):
            ram = memory.Memory(shape=8, depth=self._depth, init=[], attrs=UNORDERED)
            m.submodules[f"lane_{lane}"] = ram
            write_port, read_port = ram.write_port(), ram.read_port()
            m.d.comb += [
                write_port.addr.eq(write_rows[lane]),
                write_port.data.eq(written.word_select(lane % self._write_bytes, 8)),
                write_port.en.eq(enables[lane]),
                read_port.addr.eq(read_rows[lane]),
            ]
            found.append(read_port.data)

        # A block RAM's output is slow, so it gets a cycle to itself before the rotation.
        lanes = delay(m, Cat(found), 1, name="lanes")
        start = delay(m, read.address[: self._lane_bits], READ_LATENCY - 1, name="start")
        ordered = Signal.like(read.data, reset_less=True)
        with m.If(delay(m, read.enable, READ_LATENCY - 1, name="reading")):
            m.d.sync += ordered.eq(rotate_down(lanes, start, unit=8))
        m.d.comb += read.data.eq(ordered)
        return m
