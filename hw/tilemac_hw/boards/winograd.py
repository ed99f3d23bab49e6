"""A MAC array for parts with fewer multipliers than MACs: each multiplier does the work of two.

Winograd's inner product pairs the rows. With B a bias that keeps both factors positive, let

    f(a, w) = the sum over pairs of (a0 + w1 + B) * (a1 + w0 + B)

Then a . w = f(a, w) - f(a, 0) - f(0, w) + f(0, 0). The second term is the same for every column,
and the third changes only with the weights, so both are cheap. Unsigned factors matter on an FPGA:
a signed one must be wired to every pin of a multiplier's input.
"""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..engine.array import OPERAND, add_up, array_members, sum_shape, tree_latency, wave_layout
from ..pipeline import delay

FACTOR_BITS = OPERAND.width + 1
BIAS = 1 << OPERAND.width


def multipliers(rows: int, cols: int) -> int:
    """How many the array uses: the columns', those for f(a, 0), and those for f(0, w)."""
    return (cols + 1) * rows // 2 + -(-cols // 2)


def _biased(value: Any) -> Any:
    # Adding half of the range is flipping the sign bit.
    return (value ^ BIAS)[:FACTOR_BITS]


def _multiply(m: Module, left: Any, right: Any, *, name: str) -> Any:
    """(left + B) * (right + B), 2 cycles later, with registers on both sides of the multiplier."""
    left = delay(m, _biased(left), 1, name=f"{name}_left")
    right = delay(m, _biased(right), 1, name=f"{name}_right")
    return delay(m, left * right, 1, name=name)


class PairedColumn(wiring.Component):
    """One output column. `west_term` is f(a, 0), `term_latency` cycles behind its wave.

    Each time `paired` is set, `pair` is two more of the next weights. The array returns their part
    of f(0, w) as `pair_product`, 2 cycles later. Latency: `latency` cycles. It never stalls.
    """

    def __init__(self, rows: int) -> None:
        self._rows = rows
        self.term_latency = 3 + tree_latency(rows // 2 + 1)
        self.latency = self.term_latency + 1
        wave, total = wave_layout(rows), sum_shape(rows)
        super().__init__(
            {"west": In(wave), "east": Out(wave), "weight": In(OPERAND), "sum": Out(total)}
            | {"west_term": In(total), "east_term": Out(total)}
            | {"paired": Out(1), "pair": Out(OPERAND).array(2), "pair_product": In(2 * FACTOR_BITS)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()

        def registers(name: str) -> list[Signal]:
            return [Signal(OPERAND, name=f"{name}_{r}", reset_less=True) for r in range(self._rows)]

        a, w, next_w = registers("activation"), registers("weight"), registers("next_weight")
        for row, arriving in enumerate([*next_w[1:], self.weight]):
            with m.If(self.west.shift):
                m.d.sync += next_w[row].eq(arriving)
            with m.If(self.west.swap):
                m.d.sync += w[row].eq(next_w[row])
            m.d.sync += a[row].eq(self.west.activations[row])

        products = [
            _multiply(m, a[r] + w[r + 1], a[r + 1] + w[r], name=f"product_{r // 2}")
            for r in range(0, self._rows, 2)
        ]
        total = add_up(m, [*products, self._weight_term(m)], name="partial")
        m.d.comb += [
            self.pair[0].eq(next_w[-1]),
            self.pair[1].eq(self.weight),
            self.east.activations.eq(Cat(a)),
            self.east.shift.eq(delay(m, self.west.shift, 1, name="shift", reset=True)),
            self.east.swap.eq(delay(m, self.west.swap, 1, name="swap", reset=True)),
            self.east_term.eq(delay(m, self.west_term, 1, name="activation_term")),
            self.sum.eq(delay(m, (total - self.west_term)[: len(self.sum)], 1, name="total")),
        ]
        return m

    def _weight_term(self, m: Module) -> Signal:
        """f(0, 0) - f(0, w) for the weights at work, in step with their products."""
        odd = Signal()
        m.d.comb += self.paired.eq(self.west.shift & odd)
        with m.If(self.west.shift):
            m.d.sync += odd.eq(~odd)

        # The sum fits these bits, so its terms may wrap.
        bits = len(self.sum)
        start = self._rows // 2 * BIAS**2 % 2**bits
        running = Signal(bits, init=start)
        term = Signal(bits, reset_less=True)
        with m.If(delay(m, self.paired, 2, name="paired", reset=True)):
            m.d.sync += running.eq(running - self.pair_product)
        with m.If(delay(m, self.east.swap, 1, name="swapped", reset=True)):
            m.d.sync += [term.eq(running), running.eq(start)]
        return term


class WinogradArray(wiring.Component):
    """Has the ports of `MacArray`, and gives the same sums a few cycles later.

    A tile's rows must shift in on consecutive cycles. Neighbouring columns then complete their
    pairs in alternate cycles, and share one multiplier for them.
    """

    def __init__(self, rows: int, cols: int) -> None:
        if rows % 2:
            raise ValueError(f"this board pairs the array's rows, so rows must be even, not {rows}")
        self._columns = [PairedColumn(rows) for _ in range(cols)]
        self.latency = cols - 1 + self._columns[0].latency
        super().__init__(array_members(rows, cols))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        columns, a = self._columns, self.wave.activations
        products = [
            _multiply(m, a[r], a[r + 1], name=f"activation_product_{r // 2}")
            for r in range(0, len(a), 2)
        ]
        early = columns[0].term_latency - 2 - tree_latency(len(products))
        term = delay(m, add_up(m, products, name="activation_sum"), early, name="activation_term")

        wave = self.wave
        for n, column in enumerate(columns):
            m.submodules[f"column_{n}"] = column
            m.d.comb += [
                column.west.eq(wave),
                column.west_term.eq(term),
                column.weight.eq(delay(m, self.weights[n], n, name=f"weight_{n}")),
                self.sums[n].eq(delay(m, column.sum, len(columns) - 1 - n, name=f"sum_{n}")),
            ]
            wave, term = column.east, column.east_term

        for n in range(0, len(columns), 2):
            one, other = columns[n], columns[min(n + 1, len(columns) - 1)]
            pair = (Mux(one.paired, one.pair[side], other.pair[side]) for side in range(2))
            product = _multiply(m, *pair, name=f"weight_product_{n // 2}")
            m.d.comb += [one.pair_product.eq(product), other.pair_product.eq(product)]
        return m
