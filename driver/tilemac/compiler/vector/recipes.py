"""Each operation on integers, made from the vector unit's stages.

The operands have the columns of `size`, and its rows or just one.
"""

from collections.abc import Callable
from typing import Any

from tilemac_spec.custom import UnitSpec
from tilemac_spec.vector import INT32_MAX, INT32_MIN, TABLE_BYTES, Combine, Rounding

from ..tile.ir import Tile, Type
from . import fusion
from .arithmetic import Arithmetic
from .bounds import Bounds, exactly, shifted, wrapped
from .emitter import Emitter, Size, Value, bounds_of
from .fusion import ONE, Chain, Scale

#: A division is a product with a 31-bit reciprocal, which is exact for this many dividends.
DIVIDENDS = 1 << 30
_FLOOR = Rounding.FLOOR
COMBINES = {"sum": Combine.ADD, "max": Combine.MAX, "min": Combine.MIN}


class Recipes:
    """Operations on values of one size."""

    def __init__(self, emitter: Emitter, size: Size) -> None:
        self._emitter, self._size = emitter, size
        self._share = emitter.share

    def add(self, x: Value, y: Value) -> Value:
        if isinstance(x, int):
            return wrapped(x + y) if isinstance(y, int) else self.add(y, x)
        if isinstance(y, int):
            return self._fold(fusion.with_offset, x, y) if y else x
        bounds = x.bounds.plus(y.bounds).wrap()
        for total, part in (x, y), (y, x):
            if total.is_sum and (folded := self._absorb(total, part)):
                return folded._replace(reach=bounds)
        return self._combine(Combine.ADD, x, y, bounds)

    def _absorb(self, total: Chain, part: Chain) -> Chain | None:
        """total + part with no second operand: as more dots into the same sums, or as a bias."""
        first, emitter = total.first, self._emitter
        fits = part.is_sum and part.is_term and not (first.bias and part.first.bias)
        if fits and (sums := emitter.accumulate(first.tile, part.first.tile)):
            offset, bias = wrapped(first.offset + part.first.offset), first.bias or part.first.bias
            return total._replace(first=first._replace(tile=sums, offset=offset, bias=bias))
        # Copying a bias in costs more than it saves for one row, but sums are always read once.
        worthwhile = total.rows > 1 or (emitter.is_sums(total) and not emitter.is_sums(part))
        if part.rows == 1 and worthwhile and not first.bias:
            return total._replace(first=first._replace(bias=self._row(part)))
        return None

    def subtract(self, x: Value, y: Value) -> Value:
        if isinstance(y, int):
            return self.add(x, wrapped(-y))
        if y.bounds.low > INT32_MIN:
            return self.add(x, self.scale(y, -1))
        # Negating the least int32 would saturate, so each half of y is taken away in turn.
        shared = self._share(y)
        x = self.add(x, self.scale(shared, -1, 1, Rounding.HALF_UP))
        return self.add(x, self.scale(shared, -1, 1, _FLOOR))

    def scale(self, x: Value, by: Value, shift: Value = 0, rounding: Rounding = _FLOOR) -> Value:
        product = bounds_of(x).times(bounds_of(by))
        if not isinstance(shift, int):
            if product == (0, 0):
                return 0
            return self._scale_columns(x, by, shift, rounding)._replace(reach=product.shift(None))
        shift &= 63
        if product.low == product.high:
            return shifted(product.low, shift, rounding)
        scale = Scale(1, shift, rounding) if shift else ONE
        if isinstance(x, Chain) and isinstance(by, Chain):
            return self._combine(Combine.MULTIPLY, x, by, product.shift(shift, rounding), scale)
        x, by = (by, x) if isinstance(x, int) else (x, by)
        assert isinstance(x, Chain) and isinstance(by, int)
        scale = scale._replace(multiplier=by)
        return x if scale == ONE else self._fold(fusion.with_scale, x, scale)

    def _scale_columns(self, x: Value, by: Value, shift: Chain, rounding: Rounding) -> Chain:
        x = self._chain(x)
        if not fusion.can_be_first(x, Combine.MULTIPLY):
            x = self._emitter.plain(x)
        rows = self._row(by), self._row(shift)
        return x._replace(first=x.first._replace(scale=Scale(1, 0, rounding), by_column=rows))

    def clamp(self, x: Value, low: int, high: int) -> Value:
        bounds = bounds_of(x).clamp(low, high)
        if isinstance(x, int) or bounds.low == bounds.high:
            return bounds.low
        return x if bounds == x.bounds else self._fold(fusion.with_clamp, x, low, high)

    def maximum(self, x: Value, y: Value) -> Value:
        x, y = (y, x) if isinstance(x, int) else (x, y)
        if isinstance(x, Chain) and isinstance(y, Chain):
            return self._combine(Combine.MAX, x, y, x.bounds.maximum(y.bounds))
        return self.clamp(x, bounds_of(y).low, INT32_MAX)

    def minimum(self, x: Value, y: Value) -> Value:
        x, y = (y, x) if isinstance(x, int) else (x, y)
        if isinstance(x, Chain) and isinstance(y, Chain):
            return self._combine(Combine.MIN, x, y, x.bounds.minimum(y.bounds))
        return self.clamp(x, INT32_MIN, bounds_of(y).low)

    def absolute(self, x: Value) -> Value:
        if bounds_of(x).low >= 0:
            return x
        x = self._share(x)
        return self.maximum(x, self.scale(x, -1))

    def floor_divide(self, x: Value, divisor: int) -> Value:
        bits = (divisor - 1).bit_length()
        if divisor == 1 << bits:
            return self.scale(x, 1, bits)
        # The reciprocal is rounded up, which is exact for small dividends that are not negative.
        least = bounds_of(x).low // divisor
        shift = DIVIDENDS.bit_length() - 1 + bits
        x = self.add(x, -least * divisor)
        return self.add(self.scale(x, -(-(1 << shift) // divisor), shift), least)

    def remainder(self, x: Value, divisor: int) -> Value:
        x = self._share(x)
        return self.subtract(x, self.scale(self.floor_divide(x, divisor), divisor))

    def greater(self, x: Value, y: Value) -> Value:
        if isinstance(y, int):
            return 0 if y == INT32_MAX else self.subtract(self.clamp(x, y, y + 1), y)
        if bounds_of(x).minus(y.bounds).within((INT32_MIN, INT32_MAX)):
            return self.clamp(self.subtract(x, y), 0, 1)
        shared = self._share(y)
        return self.not_equal(self.maximum(x, shared), shared)

    def greater_equal(self, x: Value, y: Value) -> Value:
        if isinstance(y, int) and y > INT32_MIN:
            return self.greater(x, y - 1)
        return self.subtract(1, self.greater(y, x))

    def not_equal(self, x: Value, y: Value) -> Value:
        difference = self.subtract(x, y)
        return self.clamp(self.absolute(difference), 0, 1)

    def equal(self, x: Value, y: Value) -> Value:
        return self.subtract(1, self.not_equal(x, y))

    def where(self, condition: Value, x: Value, y: Value) -> Value:
        condition = self.not_equal(condition, 0)
        if isinstance(condition, int):
            return x if condition else y
        y = self._share(y)
        return self.add(self.scale(self.subtract(x, y), condition), y)

    def arithmetic(self, how: Arithmetic, type: Type, x: Chain, y: Chain | None = None) -> Chain:
        """All that one map can do before its table, saturated to `type`."""
        emitter = self._emitter
        y = y and emitter.in_scratchpad(y)
        folded = None if x.is_tile else fusion.with_arithmetic(x, how, type, y)
        return folded or fusion.chain_of(how, type, emitter.plain(x), y)

    def lookup(self, table: Chain, index: Value) -> Chain:
        x = self._chain(index)
        x = self._emitter.plain(x) if x.outcome else x
        return x._replace(table=self._emitter.bytes(table, (1, TABLE_BYTES)), outcome=table.bounds)

    def unit(self, unit: UnitSpec, value: Value, bounds: Bounds) -> Chain:
        x = self._chain(value)
        # A row unit needs whole rows, and a map with values for each column goes in runs of them.
        in_runs = (x.first.bias or x.first.by_column) and not unit.elementwise
        if x.unit or in_runs or (x.table and x.table.type is Type.UINT8):
            x = self._emitter.plain(x)
        return x._replace(unit=unit, outcome=bounds, origin=self._emitter.origin)

    def reduce(self, name: str, x: Value) -> Value:
        """All the rows as one."""
        rows, emitter = self._size[0], self._emitter
        if isinstance(x, int):
            return wrapped(x * rows) if name == "sum" else x
        if rows == 1 or (x.rows == 1 and name != "sum"):
            return x
        x = emitter.whole(x, self._size)
        if not x.is_term or emitter.is_sums(x):
            x = emitter.in_scratchpad(x)
        reach = x.reach.times(exactly(rows)).wrap() if name == "sum" else x.reach
        return x._replace(reduces=True, combine=COMBINES[name], reach=reach)

    def spread(self, x: Value) -> Value:
        """One column, repeated. The vector unit repeats only rows."""
        if isinstance(x, int):
            return x
        rows, columns, emitter = x.rows, self._size[1], self._emitter
        if x.bounds.within(Type.INT8.limits) or x.bounds.within(Type.UINT8.limits):
            return emitter.dot(x, 1, (rows, 1, columns), (0, 0))
        return emitter.transpose(emitter.transpose(x, (rows, 1)), (columns, rows))

    def _chain(self, x: Value) -> Chain:
        return self._emitter.whole(x, (1, self._size[1])) if isinstance(x, int) else x

    def _row(self, x: Value) -> Tile:
        return self._emitter.tile(self._chain(x), Type.INT32)

    def _fold(self, rule: Callable[..., Chain | None], x: Chain, *step: Any) -> Chain:
        """One more step: in the same map if the rule allows, or else in a new one."""
        folded = rule(x, *step) or rule(self._emitter.plain(x), *step)
        assert folded is not None
        return folded

    def _combine(
        self, how: Combine, x: Chain, y: Chain, reach: Bounds, scale: Scale = ONE
    ) -> Chain:
        """Two operands, in the order that needs fewer maps before this one."""
        emitter = self._emitter

        def ready(first: Chain, second: Chain) -> tuple[bool, bool]:
            as_first = fusion.can_be_first(first, how)
            as_second = fusion.can_be_second(second) and not emitter.is_sums(second)
            if how is Combine.MULTIPLY:
                as_second = as_second and second.first.unscaled
            elif as_first:
                as_second = as_second and fusion.round_alike(first.first, second.first)
            return as_first, as_second

        if sum(ready(y, x)) > sum(ready(x, y)):
            x, y = y, x
        as_first, as_second = ready(x, y)
        x = x if as_first else emitter.plain(x)
        second = (y if as_second else emitter.in_scratchpad(y)).first
        if how is Combine.MULTIPLY:
            second = second._replace(scale=scale)
        return x._replace(second=second, combine=how, reach=reach)
