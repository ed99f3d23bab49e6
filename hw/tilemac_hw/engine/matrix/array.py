"""A weight-stationary systolic array: activations pass along the columns, and sums fall out."""

from collections.abc import Callable, Sequence
from operator import add
from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.config import Config

from ...pipeline import delay
from .depthwise import channel_of, delay_line
from .interface import OPERAND, PRODUCT, array_signature, sum_shape, wave_layout

#: Terms that one stage of an adder tree takes.
FAN_IN = 4


def tree_latency(terms: int, fan_in: int = FAN_IN) -> int:
    """The cycles that `reduce_tree` takes."""
    return 0 if terms == 1 else 1 + tree_latency(-(-terms // fan_in), fan_in)


def reduce_tree(
    m: Module, terms: Sequence[Any], *, name: str, fan_in: int = FAN_IN, join: Callable = add
) -> Any:
    """The sum of `terms`, or another `join` of them, with a register after every `fan_in`."""

    def balanced(group: Sequence[Any]) -> Any:
        half = len(group) // 2
        return join(balanced(group[:half]), balanced(group[half:])) if half else group[0]

    for level in range(tree_latency(len(terms), fan_in)):
        groups = [terms[at : at + fan_in] for at in range(0, len(terms), fan_in)]
        terms = [
            delay(m, balanced(group), 1, name=f"{name}_{level}_{place}")
            for place, group in enumerate(groups)
        ]
    return terms[0]


def registers(name: str, shape: Any, count: int) -> list[Any]:
    """So many data registers, numbered from 0."""
    return [Signal(shape, name=f"{name}_{n}", reset_less=True) for n in range(count)]


def double_buffer(
    m: Module, wave: Any, entering: Any, count: int, name: str = "weight"
) -> tuple[list[Any], list[Any]]:
    """A column's weights at work and its next ones, which `shift` and `swap` as `wave` says."""
    weights = registers(name, entering.shape(), count)
    next_weights = registers(f"next_{name}", entering.shape(), count)
    for row, arriving in enumerate([*next_weights[1:], entering]):
        with m.If(wave.shift):
            m.d.sync += next_weights[row].eq(arriving)
        with m.If(wave.swap):
            m.d.sync += weights[row].eq(next_weights[row])
    return weights, next_weights


class Column(wiring.Component):
    """One output column: a multiplier for each row, and a tree that adds their products.

    Each row holds two weights, the one at work and the next, so a new tile costs no cycle.
    With `depthwise`, its activations can also be a `delay_line` of its own `channel`.
    Latency: 1 cycle from `west` to `east`, and `latency` to `sum`. It never stalls.
    """

    def __init__(self, rows: int, *, depthwise: bool = False) -> None:
        self._rows, self._depthwise = rows, depthwise
        self.latency = 2 + tree_latency(rows)
        wave = wave_layout(rows, depthwise=depthwise)
        super().__init__(
            {
                "west": In(wave),
                "east": Out(wave),
                "weight": In(OPERAND),
                "sum": Out(sum_shape(rows)),
            }
            | ({"channel": In(OPERAND)} if depthwise else {})
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        activations = registers("activation", OPERAND, self._rows)
        products = registers("product", PRODUCT, self._rows)
        weights, _ = double_buffer(m, self.west, self.weight, self._rows)
        entering = list(self.west.activations)
        if self._depthwise:
            entering = delay_line(m, self, activations, entering)
        for row in range(self._rows):
            m.d.sync += activations[row].eq(entering[row])
            m.d.sync += products[row].eq(activations[row] * weights[row])

        m.d.comb += [
            self.east.activations.eq(Cat(activations)),
            self.east.shift.eq(delay(m, self.west.shift, 1, name="shift")),
            self.east.swap.eq(delay(m, self.west.swap, 1, name="swap")),
            self.sum.eq(reduce_tree(m, products, name="partial")),
        ]
        return m


class SystolicArray(wiring.Component):
    """Multiplies a vector of activations by a tile of weights in every cycle.

    Column n sees each wave n cycles late, so its weight is held back by as much, and its sum by the
    rest. With `broadcast` all the `columns` take a wave at once, which saves those registers on a
    part so small that one wire can reach them all in a cycle.
    """

    def __init__(self, config: Config, columns: Sequence[Any], *, broadcast: bool = False) -> None:
        self._columns, self._broadcast = columns, broadcast
        self._config = config
        self._skew = [0 if broadcast else n for n in range(config.cols)]
        self.latency = self._skew[-1] + columns[0].latency
        super().__init__(array_signature(config))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        wave = self.operands.wave
        for n, (column, skew) in enumerate(zip(self._columns, self._skew, strict=True)):
            m.submodules[f"column_{n}"] = column
            m.d.comb += [
                column.west.eq(wave),
                column.weight.eq(delay(m, self.operands.weights[n], skew, name=f"weight_{n}")),
                self.sums[n].eq(delay(m, column.sum, self._skew[-1] - skew, name=f"sum_{n}")),
            ]
            if self._config.depthwise:
                own = channel_of(self.operands.wave, n, self._config)
                m.d.comb += column.channel.eq(delay(m, own, skew, name=f"channel_{n}"))
            wave = wave if self._broadcast else column.east
        return m
