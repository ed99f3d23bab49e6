"""The fuser of element-wise steps, for graphs and kernels alike.

A `Chain` is a map that is not yet written, and each rule folds one more step into it.
The vector unit's stages come in a fixed order:

    each term:  + offset, + bias, scale
    then:       combine the terms, scale, + offset, clamp, table, custom unit

Each rule gives the longer chain, or None if no free stage would give exactly the same values.
"""

from typing import NamedTuple

from tilemac_spec.custom import UnitSpec
from tilemac_spec.vector import INT32_MAX, INT32_MIN, Combine, Rounding

from ..tile.ir import Tile, Type
from .arithmetic import Arithmetic
from .bounds import WORD, Bounds, exactly, saturated, shifted, wrapped

#: What a 16-bit offset can be, with room for the 128 by which uint8 is shifted on the chip.
_SHORT = range(-(2**15) + 128, 2**15 - 128)


class Scale(NamedTuple):
    """x * multiplier / 2**shift, rounded and saturated. The first `early` bits round half up."""

    multiplier: int = 1
    shift: int = 0
    rounding: Rounding = Rounding.HALF_UP
    early: int = 0

    def of(self, value: int) -> int:
        """The result for one value."""
        first = min(self.early, self.shift)
        product = value * self.multiplier + (1 << first >> 1) >> first
        return shifted(product, self.shift - first, self.rounding)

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
    #: Where in the user's source its last step is, for errors.
    origin: object = None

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
        rounded = (first if first.rounds else second).scale
        return Arithmetic(
            combine=self.combine,
            first_offset=first.offset,
            multiplier=first.scale.multiplier,
            shift=first.scale.shift,
            second_offset=second.offset,
            second_multiplier=second.scale.multiplier,
            second_shift=second.scale.shift,
            rounding=rounded.rounding,
            early=rounded.early,
            output_multiplier=self.scale.multiplier,
            output_shift=self.scale.shift,
            output_rounding=self.scale.rounding,
            output_early=self.scale.early,
            output_offset=self.offset,
            low=self.clamp.low,
            high=self.clamp.high,
        )


def chain_of(how: Arithmetic, type: Type, first: Chain, second: Chain | None = None) -> Chain:
    """`how` as a new map, saturated to `type`. Its operands are tiles, the first with any rows of
    values for its columns."""
    scale, second_scale, output_scale = scales_of(how)
    term = first.first._replace(offset=how.first_offset, scale=scale)
    reach = first.reach.plus(exactly(term.offset)).wrap()
    chain = Chain(term, WORD if term.bias or term.by_column else scale.over(reach))
    if term.by_column:
        chain = chain._replace(first=term._replace(scale=Scale(1, 0, how.rounding, how.early)))
    if second:
        term = Term(second.first.tile, how.second_offset, scale=second_scale)
        chain = chain._replace(second=term, combine=how.combine, reach=WORD)
    chain = chain._replace(
        scale=output_scale, reach=output_scale.over(chain.reach), offset=how.output_offset
    )
    clamp = _clamp(how, type)
    return chain if chain.bounds.within(clamp) else chain._replace(clamp=clamp)


def with_arithmetic(x: Chain, how: Arithmetic, type: Type, y: Chain | None = None) -> Chain | None:
    """What `chain_of` gives, in the stages that `x` has left. `y` is a tile."""
    scale, second_scale, output_scale = scales_of(how)
    chain = with_offset(x, how.first_offset) if how.first_offset else x
    if chain and scale != ONE and not (y and how.combine is Combine.MULTIPLY):
        chain = with_scale(chain, scale)
    if chain and y:
        term = Term(y.first.tile, how.second_offset, scale=second_scale)
        if not (can_be_first(chain, how.combine) and round_alike(chain.first, term)):
            return None
        chain = chain._replace(second=term, combine=how.combine, reach=WORD)
    if chain and output_scale != ONE:
        chain = with_scale(chain, output_scale)
    if chain and how.output_offset:
        # This offset saturates, and `with_offset` wraps.
        exact = chain.bounds.plus(exactly(how.output_offset)).within(WORD)
        chain = with_offset(chain, how.output_offset) if exact else None
    if chain and not chain.bounds.within(clamp := _clamp(how, type)):
        chain = with_clamp(chain, *clamp)
    return chain


def evaluate(how: Arithmetic, first: int, second: int | None = None) -> int:
    """What one map makes of known values, before its table and its type's limits."""
    scale, second_scale, output_scale = scales_of(how)
    total = scale.of(value := wrapped(first + how.first_offset))
    if second is not None:
        if how.combine is Combine.MULTIPLY:
            second_scale = second_scale._replace(multiplier=value)
        term = second_scale.of(wrapped(second + how.second_offset))
        total = (wrapped(total + term), max(total, term), min(total, term), term)[how.combine]
    return min(max(output_scale.of(total) + how.output_offset, how.low), how.high)


def scales_of(how: Arithmetic) -> list[Scale]:
    """Those of the first operand, of the second and of their total."""
    scales = (
        Scale(how.multiplier, how.shift, how.rounding, how.early),
        Scale(how.second_multiplier, how.second_shift, how.rounding, how.early),
        Scale(how.output_multiplier, how.output_shift, how.output_rounding, how.output_early),
    )
    return [scale if scale.shift else Scale(scale.multiplier) for scale in scales]


def _clamp(how: Arithmetic, type: Type) -> Bounds:
    return Bounds(min(how.low, how.high), how.high).clamp(*type.limits)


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


def round_alike(first: Term, second: Term) -> bool:
    """Whether one setting of the rounding serves both terms."""
    return not (first.rounds and second.rounds) or first.scale[2:] == second.scale[2:]


def can_be_second(x: Chain) -> bool:
    """Whether the second operand's few stages are enough for it."""
    term = x.first
    return x.is_term and not term.bias and not term.by_column and term.offset in _SHORT


def can_be_first(x: Chain, combine: Combine) -> bool:
    """Whether a second operand can join it in this way."""
    if combine is Combine.MULTIPLY:
        return x.is_term and x.first.unscaled
    return not x.second and x.ends_at_total and (not x.reduces or x.combine is combine)
