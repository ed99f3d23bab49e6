"""A MAC array for parts with fewer multipliers than MACs: each multiplier does the work of two.

Winograd's inner product pairs the rows. With B a bias that keeps both factors positive, let

    f(a, w) = the sum over pairs of (a0 + w1 + B) * (a1 + w0 + B)

Then a . w = f(a, w) - f(a, 0) - f(0, w) + f(0, 0). The second term is the same for every column,
and the third changes only with the weights, so both are cheap. Unsigned factors matter on an FPGA:
a signed one must be wired to every pin of a multiplier's input.
"""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.config import Config

from ...pipeline import delay
from ..records import PLAIN
from .array import double_buffer, reduce_tree, tree_latency
from .interface import OPERAND, array_signature, sum_shape, wave_layout

FACTOR_BITS = OPERAND.width + 1
BIAS = 1 << OPERAND.width
#: Columns that take a wave from one register, in one cycle. Each step from group to group costs a
#: register for every activation, weight and sum, and a wider group costs a longer wire.
GROUP = 4
#: Yosys makes a sum of more than two terms from LUTs, with twice the wires of a carry chain.
_FAN_IN = 2
#: The fewest cycles from a swap to its weights' term.
_WEIGHT_TERM_LATENCY = 4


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


def _term_latency(rows: int) -> int:
    """Cycles from a wave until both f(a, 0) and f(0, w) are known."""
    return max(2 + tree_latency(rows // 2, _FAN_IN), _WEIGHT_TERM_LATENCY)


def _sum_of_pairs(m: Module, factors: list[Any], cycles: int, *, name: str) -> Any:
    """The sum of the biased products of each two `factors`, so many `cycles` later."""
    products = [
        _multiply(m, factors[r], factors[r + 1], name=f"{name}_product_{r // 2}")
        for r in range(0, len(factors), 2)
    ]
    total = reduce_tree(m, products, name=f"{name}_partial", fan_in=_FAN_IN)
    return delay(m, total, cycles - 2 - tree_latency(len(products), _FAN_IN), name=name)


class PairedColumn(wiring.Component):
    """One output column. It never stalls.

    `activations` come a cycle behind their wave's `shift` and `swap`. `activation_term` is f(a, 0)
    and `weight_term` is f(0, 0) - f(0, w); both come 2 cycles before the `sum` that they correct.
    """

    def __init__(self, rows: int) -> None:
        self._rows = rows
        total = sum_shape(rows)
        super().__init__(
            {"shift": In(1), "swap": In(1), "weight": In(OPERAND)}
            | {"activations": In(wave_layout(rows)["activations"].shape)}
            | {"activation_term": In(total), "weight_term": In(total), "sum": Out(total)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        rows, bits = range(self._rows), len(self.sum)
        w, _ = double_buffer(m, self, self.weight, self._rows)

        # Each activation meets the weight of the other row of its pair.
        factors = [self.activations[r] + w[r ^ 1] for r in rows]
        paired = _sum_of_pairs(m, factors, _term_latency(self._rows), name="paired")
        correction = (self.weight_term - self.activation_term)[:bits]
        total = paired + delay(m, correction, 1, name="correction")
        m.d.comb += self.sum.eq(delay(m, total[:bits], 1, name="total"))
        return m


class WeightTerms(wiring.Component):
    """f(0, 0) - f(0, w) for two columns, added up while their weights shift in.

    A tile's rows must shift in on consecutive cycles. Each column then has a pair to multiply in
    every other cycle, so one multiplier serves both. Latency: `_term_latency` from a swap.
    """

    def __init__(self, rows: int) -> None:
        self._rows = rows
        super().__init__(
            {"shift": In(1), "swap": In(1), "weights": In(OPERAND).array(2)}
            | {"terms": Out(sum_shape(rows)).array(2)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        odd = Signal()
        with m.If(self.shift):
            m.d.sync += odd.eq(~odd)

        # The first column's turn comes with the second row of a pair, and the other's a cycle on.
        newer = [self.weights[0], delay(m, self.weights[1], 1, name="waiting")]
        older = [delay(m, weight, 1, name=f"older_{n}") for n, weight in enumerate(newer)]
        product = _multiply(m, Mux(odd, *newer), Mux(odd, *older), name="product")
        spare = _term_latency(self._rows) - _WEIGHT_TERM_LATENCY
        second = delay(m, product, spare, name="second")
        products = [delay(m, second, 1, name="first"), second]
        paired = delay(m, self.shift & odd, 3 + spare, name="paired", reset=True)
        swapped = delay(m, self.swap, 3 + spare, name="swapped", reset=True)

        # The sum fits these bits, so its terms may wrap.
        bits = len(self.terms[0])
        start = self._rows // 2 * BIAS**2 % 2**bits
        for n in range(2):
            running = Signal(bits, name=f"running_{n}", init=start)
            term = Signal(bits, name=f"term_{n}", reset_less=True)
            with m.If(paired):
                m.d.sync += running.eq(running - products[n])
            with m.If(swapped):
                m.d.sync += [term.eq(running), running.eq(start)]
            m.d.comb += self.terms[n].eq(term)
        return m


class WinogradArray(wiring.Component):
    """Gives a plain systolic array's sums. A wave passes from group to group.

    A tile's rows must shift in on consecutive cycles.
    """

    def __init__(self, config: Config) -> None:
        self._rows, self._cols = rows, cols = config.rows, config.cols
        if rows % 2 or config.formats != PLAIN:
            raise ValueError(f"Winograd's array needs int8 only, and even rows, not {config}")
        if config.depthwise:
            raise ValueError("Winograd's array has no depthwise mode; use Config(depthwise=False)")
        self._groups = -(-cols // GROUP)
        self.latency = self._groups - 1 + _term_latency(rows) + 2
        super().__init__(array_signature(config))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        wave, weights = self.operands.wave, self.operands.weights
        activations, shift, swap = wave.activations, wave.shift, wave.swap
        term = _sum_of_pairs(m, list(activations), _term_latency(self._rows), name="alone")
        for group in range(self._groups):
            activations = delay(m, activations, 1, name=f"activations_{group}")
            for n in range(self._cols)[GROUP * group :][:GROUP]:
                m.submodules[f"column_{n}"] = column = PairedColumn(self._rows)
                if n % 2 == 0:
                    m.submodules[f"terms_{n // 2}"] = terms = WeightTerms(self._rows)
                    m.d.comb += [terms.shift.eq(shift), terms.swap.eq(swap)]
                weight = delay(m, weights[n], group, name=f"weight_{n}")
                to_go = self._groups - 1 - group
                m.d.comb += [
                    column.shift.eq(shift),
                    column.swap.eq(swap),
                    column.weight.eq(weight),
                    column.activations.eq(activations),
                    column.activation_term.eq(term),
                    terms.weights[n % 2].eq(weight),
                    column.weight_term.eq(terms.terms[n % 2]),
                    self.sums[n].eq(delay(m, column.sum, to_go, name=f"sum_{n}")),
                ]
            shift = delay(m, shift, 1, name=f"shift_{group}", reset=True)
            swap = delay(m, swap, 1, name=f"swap_{group}", reset=True)
            term = delay(m, term, 1, name=f"activation_term_{group}")
        return m
