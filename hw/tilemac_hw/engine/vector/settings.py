"""What a Configure leaves behind: its fields, each column's values, and the table."""

from typing import Any

from amaranth import Array, Const, Module, Mux, Signal
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilemac_spec.config import Config
from tilemac_spec.vector import TABLE_BYTES, Configure

from ...pipeline import delay
from ..records import command_layout
from .operands import FETCH_LATENCY, FETCH_REQUEST
from .scalers import INT32, SHIFT_BITS

_LAYOUT = command_layout(Configure)
#: The fields that say how to compute. Those after them say what to copy.
ARITHMETIC = {
    name: field.shape
    for name, field in _LAYOUT
    if _LAYOUT["combine"].offset <= field.offset < _LAYOUT["columns"].offset
}
_BY_COLUMN = {"biases": INT32, "multipliers": INT32, "shifts": SHIFT_BITS}
#: These RAMs are too small to be worth a block RAM.
_IN_LUTS = {"ram_style": "distributed"}


def settings_signature(config: Config) -> wiring.Signature:
    """The settings, as the lanes see them. Each look-up answers in the same cycle.

    `biases` are those of the lanes' columns in `bias_group`, and the others of `scale_group`.
    """
    lanes = config.vector_lanes
    group = range(config.vector_columns // lanes)
    return wiring.Signature(
        {name: In(shape) for name, shape in ARITHMETIC.items()}
        | {name: In(data.ArrayLayout(shape, lanes)) for name, shape in _BY_COLUMN.items()}
        | {"bias_group": Out(group), "scale_group": Out(group)}
        | {"keys": Out(8).array(lanes), "entries": In(8).array(lanes)}
    )


class Settings(wiring.Component):
    """Runs a Configure from the first cycle that it is `active` until it is `done`.

    It copies up to four lists from the parameter scratchpad, a word a cycle. Each list that it
    copies takes 6 cycles more, and each that it skips takes 1.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "command": In(_LAYOUT),
                "active": In(1),
                "done": Out(1),
                "request": Out(FETCH_REQUEST),
                "word": In(32),
                "settings": In(settings_signature(config)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        for name, shape in ARITHMETIC.items():
            held = Signal(shape, name=name, reset_less=True)
            m.d.comb += getattr(self.settings, name).eq(held)
            with m.If(self.active):
                m.d.sync += held.eq(self.command[name])

        writing, place = self._copy(m)
        for name, enable in zip(_BY_COLUMN, writing, strict=False):
            self._keep_columns(m, name, enable, place)
        self._keep_table(m, writing[-1], place)
        return m

    def _copy(self, m: Module) -> tuple[list[Any], Signal]:
        """For each list, whether `word` is one of its words; and which of them it is."""
        command = self.command
        scaled = command.scale_by_column
        wanted = Array([command.add_bias, scaled, scaled, command.copy_table])
        starts = Array([command.biases, command.multipliers, command.shifts, command.table])
        which = Signal(range(len(starts)))
        is_table = which == len(starts) - 1
        words = Mux(is_table, Const(TABLE_BYTES // 4), command.columns)

        asked, arrived = Signal.like(command.columns), Signal.like(command.columns)
        asking = self.active & wanted[which] & (asked != words)
        m.d.comb += [
            self.request.valid.eq(asking),
            self.request.start.eq(starts[which]),
            self.request.length.eq(words << 2),
            self.request.offset.eq(asked << 2),
        ]
        arriving = delay(m, asking, FETCH_LATENCY, name="asking", reset=True)
        with m.If(asking):
            m.d.sync += asked.eq(asked + 1)
        with m.If(arriving):
            m.d.sync += arrived.eq(arrived + 1)
        with m.If(self.active & ~asking & (arrived == asked)):
            m.d.sync += [which.eq(which + 1), asked.eq(0), arrived.eq(0)]
            m.d.comb += self.done.eq(is_table)
        return [arriving & (which == n) for n in range(len(starts))], arrived

    def _keep_columns(self, m: Module, name: str, writing: Any, place: Signal) -> None:
        """A row of this RAM has a value for each lane, and a write puts the other lanes' back."""
        lanes, values = self._config.vector_lanes, getattr(self.settings, name)
        m.submodules[name] = ram = memory.Memory(
            shape=values.shape(),
            depth=self._config.vector_columns // lanes,
            init=[],
            attrs=_IN_LUTS,
        )
        write, read = ram.write_port(), ram.read_port(domain="comb")
        group = self.settings.bias_group if name == "biases" else self.settings.scale_group
        lane = place[: exact_log2(lanes)]
        m.d.comb += [
            write.en.eq(writing),
            write.addr.eq(place[len(lane) :]),
            write.data.eq(read.data),
            read.addr.eq(Mux(writing & (lanes > 1), write.addr, group)),
            values.eq(read.data),
        ]
        for n in range(lanes):
            with m.If(lane == n):
                m.d.comb += write.data[n].eq(self.word)

    def _keep_table(self, m: Module, writing: Any, place: Signal) -> None:
        m.submodules.table = ram = memory.Memory(
            shape=32, depth=TABLE_BYTES // 4, init=[], attrs=_IN_LUTS
        )
        write = ram.write_port()
        m.d.comb += [write.en.eq(writing), write.addr.eq(place), write.data.eq(self.word)]
        for key, entry in zip(self.settings.keys, self.settings.entries, strict=True):
            read = ram.read_port(domain="comb")
            m.d.comb += [read.addr.eq(key[2:]), entry.eq(read.data.word_select(key[:2], 8))]
