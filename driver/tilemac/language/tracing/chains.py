"""A map that is not yet written, and the rules for folding one more step into it.

The vector unit's stages come in a fixed order:

    each term:  + offset, + bias, scale
    then:       combine the terms, scale, + offset, clamp, table, custom unit

Each rule gives the longer chain, or None if no free stage would give exactly the same values.
"""

from typing import NamedTuple

from tilemac_spec.custom import UnitSpec
from tilemac_spec.vector import INT32_MAX, INT32_MIN, Combine, Rounding

from ...compiler.tile.ir import Tile
from ...compiler.vector.arithmetic import Arithmetic
from ..bounds import WORD, Bounds, exactly, saturated, shifted, wrapped
from ..origins import Origin

#: What a 16-bit offset can be, with room for the 128 by which uint8 is shifted on the chip.
_SHORT = range(-(2**15) + 128, 2**15 - 128)


class Scale(NamedTuple):
    """x * multiplier / 2**shift, rounded and saturated."""

    multiplier: int = 1
    shift: int = 0
    rounding: Rounding = Rounding.HALF_UP

    def of(self, value: int) -> int:
        """The result for one value."""
        return shifted(value * self.multiplier, self.shift, self.rounding)

    def over(self, bounds: Bounds) -> Bounds:
        """The bounds of the results. Rounding never changes the order of two values."""
        return Bounds(*sorted(map(self.of, bounds)))


ONE = Scale()


class Term(NamedTuple):
    """One operand, and what is done to it before it is combined."""

    tile: Tile
    offset: int = 0
    bias: Tile | None = None
    scale: Scale = ONE
    #: Rows of multipliers and of shifts, which take the place of the scale's own.
    by_column: tuple[Tile, Tile] | None = None

    @property
    def unscaled(self) -> bool:
        """Whether it only adds."""
        return self.scale == ONE and not self.by_column

    @property
    def rounds(self) -> bool:
        """Whether its rounding matters."""
        return bool(self.scale.shift or self.by_column)


class Chain(NamedTuple):
    """Values that one map would give. If it has one row, that stands for any number alike."""

    first: Term
    #: The bounds before `offset`.
    reach: Bounds
    second: Term | None = None
    #: Whether all the rows of `first` are combined into one.
    reduces: bool = False
    combine: Combine = Combine.ADD
    scale: Scale = ONE
    offset: int = 0
    clamp: Bounds = WORD
    table: Tile | None = None
    unit: UnitSpec | None = None
    #: The bounds after the table and the unit, if there is either.
    outcome: Bounds | None = None
    #: Where its last step was written, for errors.
    origin: Origin | None = None

    @property
    def bounds(self) -> Bounds:
        """The bounds of the results."""
        return self.outcome or self.reach.plus(exactly(self.offset)).clamp(*self.clamp)

    @property
    def rows(self) -> int:
        """The rows that the map would write."""
        own = 1 if self.reduces else self.first.tile.rows
        return max(own, self.second.tile.rows) if self.second else own

    @property
    def columns(self) -> int:
        """The columns that it would write."""
        by_rows = self.unit and not self.unit.elementwise
        return self.unit.outputs if self.unit and by_rows else self.first.tile.columns

    @property
    def ends_at_total(self) -> bool:
        """Whether nothing is done once the terms are combined."""
        return self.scale == ONE and not self.offset and self.clamp == WORD and not self.outcome

    @property
    def is_term(self) -> bool:
        """Whether it is its first term and no more."""
        return not self.second and not self.reduces and self.ends_at_total

    @property
    def is_sum(self) -> bool:
        """Whether what is added to its first tile is added to its result."""
        adds = self.combine is Combine.ADD and not self.reduces
        return adds and self.first.unscaled and self.ends_at_total

    @property
    def is_tile(self) -> bool:
        """Whether it is a tile, just as that is."""
        return self.is_term and self.first == Term(self.first.tile)

    def arithmetic(self) -> Arithmetic:
        """The map's numbers."""
        first = self.first
        second = self.second or Term(first.tile)
        return Arithmetic(
            combine=self.combine,
            first_offset=first.offset,
            multiplier=first.scale.multiplier,
            shift=first.scale.shift,
            second_offset=second.offset,
            second_multiplier=second.scale.multiplier,
            second_shift=second.scale.shift,
            rounding=(first if first.rounds else second).scale.rounding,
            output_multiplier=self.scale.multiplier,
            output_shift=self.scale.shift,
            output_rounding=self.scale.rounding,
            output_offset=self.offset,
            low=self.clamp.low,
            high=self.clamp.high,
        )


def with_offset(x: Chain, number: int) -> Chain | None:
    """x + number, which wraps."""
    if x.is_sum:
        first = x.first._replace(offset=wrapped(x.first.offset + number))
        return x._replace(first=first, reach=x.reach.plus(exactly(number)).wrap())
    # The last offset does not wrap, so it serves only where the sum cannot.
    if x.outcome or x.offset + number not in _SHORT:
        return None
    if not x.bounds.plus(exactly(number)).within(WORD):
        return None
    clamp = Bounds(*(saturated(end + number) for end in x.clamp))
    return x._replace(offset=x.offset + number, clamp=WORD if x.clamp == WORD else clamp)


def with_scale(x: Chain, scale: Scale) -> Chain | None:
    """x, scaled."""
    if x.outcome or x.offset:
        return None
    if x.clamp != WORD:
        # A scale keeps or reverses the order of values, so a clamp can as well come after it.
        scaled = with_scale(x._replace(clamp=WORD), scale)
        return scaled and scaled._replace(clamp=scale.over(x.clamp))
    reach = scale.over(x.reach)
    if x.is_term and not x.first.by_column and (both := _joined(x.first.scale, scale, x.reach)):
        return x._replace(first=x.first._replace(scale=both), reach=reach)
    if both := _joined(x.scale, scale, x.reach):
        return x._replace(scale=both, reach=reach)
    return None


def _joined(earlier: Scale, later: Scale, between: Bounds) -> Scale | None:
    """One scale for two, if the earlier one neither rounds nor saturates."""
    if earlier == ONE:
        return later
    multiplier = earlier.multiplier * later.multiplier
    if earlier.shift or INT32_MIN in between or INT32_MAX in between:
        return None
    return later._replace(multiplier=multiplier) if multiplier == saturated(multiplier) else None


def with_clamp(x: Chain, low: int, high: int) -> Chain | None:
    """x, clamped."""
    return None if x.outcome else x._replace(clamp=x.clamp.clamp(low, high))


def can_be_second(x: Chain) -> bool:
    """Whether the second operand's few stages are enough for it."""
    term = x.first
    return x.is_term and not term.bias and not term.by_column and term.offset in _SHORT


def can_be_first(x: Chain, combine: Combine) -> bool:
    """Whether a second operand can join it in this way."""
    if combine is Combine.MULTIPLY:
        return x.is_term and x.first.unscaled
    return not x.second and x.ends_at_total and (not x.reduces or x.combine is combine)
