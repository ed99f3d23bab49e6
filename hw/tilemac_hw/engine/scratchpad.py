"""On-chip memory that reads and writes a run of bytes at any address."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from tilemac_spec.commands import Scratchpad
from tilemac_spec.config import Config

from ..pipeline import delay
from .records import LOCAL_BITS

#: Cycles from a read's address to its data.
READ_LATENCY = 4

#: Nothing reads a word in the cycle that writes it, so synthesis need not order the two.
UNORDERED = {"no_rw_check": 1}


def size_of(target: Any, config: Config) -> Any:
    """The bytes in the scratchpad that a command's `target` field names."""
    activations, weights, parameters = (kind.size(config) for kind in Scratchpad)
    return Mux(target[1], parameters, Mux(target[0], weights, activations))


def write_layout(count: int) -> data.StructLayout:
    """Byte i of `data` goes to `address + i` if bit i of `mask` is set."""
    return data.StructLayout({"address": LOCAL_BITS, "data": 8 * count, "mask": count})


def read_signature(count: int) -> wiring.Signature:
    """A read port for `count` bytes, as the reader sees it."""
    return wiring.Signature({"enable": Out(1), "address": Out(LOCAL_BITS), "data": In(8 * count)})


def scatter_signature(count: int, bits: int) -> wiring.Signature:
    """With `enable`, the last cycle's write of `count` bytes does not go to one run of addresses.

    The byte that was bound for an address with the remainder i goes to `lines[i] * count + i`.
    """
    return wiring.Signature({"enable": Out(1), "lines": Out(bits).array(count)})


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

    It can have a `second_read` port, for which an FPGA needs a second copy of the RAM, and a port
    with the signature `scatter`, whose writes must repeat their bytes to fill `write_bytes`.
    """

    def __init__(
        self,
        *,
        size: int,
        write_bytes: int,
        read_bytes: int,
        second_read: bool = False,
        scatter: Any = None,
    ) -> None:
        self._second_read, self._scatters = second_read, scatter is not None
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
            | ({"second_read": In(read_signature(read_bytes))} if second_read else {})
            | ({"scatter": In(scatter)} if self._scatters else {})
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
        write = self.write
        reads = [self.read, self.second_read] if self._second_read else [self.read]

        written = Signal(8 * self._write_bytes, reset_less=True)
        enables = Signal(self._lanes)
        mask = Cat(write.mask, Const(0, self._lanes - self._write_bytes))
        m.d.sync += enables.eq(0)
        with m.If(self.write_enable):
            offset = write.address[: ceil_log2(self._write_bytes)]
            m.d.sync += written.eq(rotate_up(write.data, offset, unit=8))
            m.d.sync += enables.eq(rotate_up(mask, write.address[: self._lane_bits], unit=1))
        write_rows = self._rows(m, write.address, self.write_enable, "write")
        writing = list(enables)
        if self._scatters:
            write_rows, writing = self._scatter(write_rows, enables)

        rams = []
        for lane in range(self._lanes):
            ram = memory.Memory(shape=8, depth=self._depth, init=[], attrs=UNORDERED)
            m.submodules[f"lane_{lane}"] = ram
            port = ram.write_port()
            m.d.comb += [
                port.addr.eq(write_rows[lane]),
                port.data.eq(written.word_select(lane % self._write_bytes, 8)),
                port.en.eq(writing[lane]),
            ]
            rams.append(ram)
        for read in reads:
            self._read(m, read, [ram.read_port() for ram in rams])
        return m

    def _scatter(self, rows: list[Any], enables: Signal) -> tuple[list[Any], list[Any]]:
        """Each lane's row, and whether it is written. Several lanes may share a remainder."""
        scattering, lines = self.scatter.enable, self.scatter.lines
        low = self._lane_bits - ceil_log2(len(lines))
        scattered_rows, writing = [], []
        for lane, row in enumerate(rows):
            turn, remainder = divmod(lane, len(lines))
            line = lines[remainder]
            scattered_rows.append(Mux(scattering, line[low:], row))
            mine = enables[remainder :: len(lines)].any() & (line[:low] == turn)
            writing.append(Mux(scattering, mine, enables[lane]) if low else enables[lane])
        return scattered_rows, writing

    def _read(self, m: Module, read: Any, ports: list[Any]) -> None:
        rows = self._rows(m, read.address, read.enable, "read")
        m.d.comb += [port.addr.eq(row) for port, row in zip(ports, rows, strict=True)]

        # A block RAM's output is slow, so it gets a cycle to itself before the rotation.
        lanes = delay(m, Cat(port.data for port in ports), 1, name="lanes")
        start = delay(m, read.address[: self._lane_bits], READ_LATENCY - 1, name="start")
        ordered = Signal.like(read.data, reset_less=True)
        with m.If(delay(m, read.enable, READ_LATENCY - 1, name="reading")):
            m.d.sync += ordered.eq(rotate_down(lanes, start, unit=8))
        m.d.comb += read.data.eq(ordered)
