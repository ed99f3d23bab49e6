"""The MAC array: weights stay, activations pass from column to column, and sums fall out below."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from ...pipeline import delay

#: A byte less its zero point: from -255 to 255, which covers int8 and uint8 alike.
OPERAND = signed(9)
PRODUCT = signed(17)
#: Terms that one stage of an adder tree takes.
FAN_IN = 4


def sum_shape(terms: int) -> Any:
    """What holds the sum of so many products."""
    return signed(PRODUCT.width + ceil_log2(terms))


def tree_latency(terms: int, fan_in: int = FAN_IN) -> int:
    """The cycles that `add_up` takes."""
    return 0 if terms == 1 else 1 + tree_latency(-(-terms // fan_in), fan_in)


def add_up(m: Module, terms: Sequence[Any], *, name: str, fan_in: int = FAN_IN) -> Any:
    """The sum of `terms`, through a tree of adders with a register after every `fan_in`."""

    def balanced(group: Sequence[Any]) -> Any:
        half = len(group) // 2
        return balanced(group[:half]) + balanced(group[half:]) if half else group[0]

    for level in range(tree_latency(len(terms), fan_in)):
        groups = [terms[at : at + fan_in] for at in range(0, len(terms), fan_in)]
        terms = [
            delay(m, balanced(group), 1, name=f"{name}_{level}_{place}")
            for place, group in enumerate(groups)
        ]
    return terms[0]


def wave_layout(rows: int) -> data.StructLayout:
    """What passes from each column to the next, one column a cycle.

    `shift` moves the column's next weights up a row, and takes in one more. `swap` puts the next
    weights to work, from these `activations` on. Both may come in the same cycle.
    """
    return data.StructLayout(
        {"activations": data.ArrayLayout(OPERAND, rows), "shift": 1, "swap": 1}
    )


def shift_and_swap(
    m: Module, wave: Any, weight: Any, next_weights: Sequence[Signal], weights: Sequence[Signal]
) -> None:
    """Drive one column's two sets of weights, as `wave` says. `weight` is the one to take in."""
    for row, arriving in enumerate([*next_weights[1:], weight]):
        with m.If(wave.shift):
            m.d.sync += next_weights[row].eq(arriving)
        with m.If(wave.swap):
            m.d.sync += weights[row].eq(next_weights[row])


class Column(wiring.Component):
    """One output column: a multiplier for each row, and a tree that adds their products.

    Each row holds two weights, the one at work and the next, so a new tile costs no cycle.
    Latency: 1 cycle from `west` to `east`, and `latency` to `sum`. It never stalls.
    """

    def __init__(self, rows: int) -> None:
        self._rows = rows
        self.latency = 2 + tree_latency(rows)
        wave = wave_layout(rows)
        super().__init__(
            {
                "west": In(wave),
                "east": Out(wave),
                "weight": In(OPERAND),
                "sum": Out(sum_shape(rows)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()

        def registers(name: str, shape: Any) -> list[Signal]:
            return [Signal(shape, name=f"{name}_{r}", reset_less=True) for r in range(self._rows)]

        activations = registers("activation", OPERAND)
        weights = registers("weight", OPERAND)
        next_weights = registers("next_weight", OPERAND)
        products = registers("product", PRODUCT)

        shift_and_swap(m, self.west, self.weight, next_weights, weights)
        for row in range(self._rows):
            m.d.sync += activations[row].eq(self.west.activations[row])
            m.d.sync += products[row].eq(activations[row] * weights[row])

        m.d.comb += [
            self.east.activations.eq(Cat(activations)),
            self.east.shift.eq(delay(m, self.west.shift, 1, name="shift")),
            self.east.swap.eq(delay(m, self.west.swap, 1, name="swap")),
            self.sum.eq(add_up(m, products, name="partial")),
        ]
        return m


def array_members(rows: int, cols: int) -> dict[str, wiring.Member]:
    """The ports of any MAC array. `weights` is the row that `wave.shift` takes in."""
    return {
        "wave": In(wave_layout(rows)),
        "weights": In(data.ArrayLayout(OPERAND, cols)),
        "sums": Out(data.ArrayLayout(sum_shape(rows), cols)),
    }


class MacArray(wiring.Component):
    """Multiplies a vector of activations by a tile of weights in every cycle.

    Column n sees each wave n cycles late, so its weight is held back by as much, and its sum by the
    rest. A board may put another component with these ports and a `latency` in its place.
    """

    def __init__(self, rows: int, cols: int) -> None:
        self._columns = [Column(rows) for _ in range(cols)]
        #: Cycles from a wave to its sums.
        self.latency = cols - 1 + self._columns[0].latency
        super().__init__(array_members(rows, cols))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        wave = self.wave
        for n, column in enumerate(self._columns):
            m.submodules[f"column_{n}"] = column
            to_go = len(self._columns) - 1 - n
            m.d.comb += [
                column.west.eq(wave),
                column.weight.eq(delay(m, self.weights[n], n, name=f"weight_{n}")),
                self.sums[n].eq(delay(m, column.sum, to_go, name=f"sum_{n}")),
            ]
            wave = column.east
        return m
