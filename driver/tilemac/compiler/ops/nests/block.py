"""The kernel of one block of a nest: loads, float maps and stores, on values of any rank."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from tilemac_spec.floats import Reduction

from ...graph.nest import Access
from ...graph.region import Region, merge_axes
from ...graph.shuffles import Pieces
from ...tile import floats, parts
from ...tile.builder import Kernel
from ...tile.ir import Tile, Type
from ...vector.float_fusion import Formula
from .program import Pass, Span, span_of


class BlockKernel:
    """A view's slot is its place in `accesses`, and its offset is that of the nest's first block.

    A value on the chip is a Region too, whose slot is the number of its tile.
    """

    def __init__(self, block: Sequence[int]) -> None:
        self.kernel, self._block = Kernel(), block
        self.accesses: list[Access] = []
        self.on_chip: dict[Access, Region] = {}

    def shape(self, span: Span) -> tuple[int, ...]:
        """The block's size along the loops of a span, and 1 along the rest."""
        return tuple(
            size if spanned else 1 for size, spanned in zip(self._block, span, strict=True)
        )

    def in_memory(self, access: Access, span: Span | None = None) -> Region:
        """This block's part of a tensor."""
        if access not in self.accesses:
            self.accesses.append(access)
        shape = self.shape(span or span_of(access))
        return Region(
            self.accesses.index(access), access.offset, shape, access.strides, access.type
        )

    def empty(self, shape: tuple[int, ...], type: Type) -> Region:
        """Room on the chip."""
        return Region.dense(
            parts.empty(self.kernel, 1, math.prod(shape), type).number, 0, shape, type
        )

    def load(self, source: Region, columns: list[int] | None = None) -> Region:
        """A dense copy on the chip."""
        place = Region.dense(len(self.kernel.ops), 0, source.shape, source.type)
        commands = list(_commands(source.shape, [source, place], columns))
        if len(commands) == 1:
            # The allocator can drop a load of a new tile, if an earlier block's is still there.
            self.kernel.load(commands[0][0].whole_view())
            return place
        self.empty(source.shape, source.type)
        for part, into in commands:
            parts.load(self.kernel, part.whole_view(), self.tile(into))
        return place

    def tile(self, region: Region) -> Tile:
        """A region of three axes on the chip. An axis that repeats is cut to one element."""
        whole = self.kernel.ops[region.slot].tile
        assert isinstance(whole, Tile)
        pairs = zip(region.shape, region.strides, strict=True)
        planes, rows, columns = (size if stride else 1 for size, stride in pairs)
        offset, deep, down = (
            it // region.type.nbytes for it in (region.offset, *region.strides[:2])
        )
        return parts.strided(whole, (planes, rows, columns), offset, down, deep)

    def run(self, step: Pass) -> None:
        """One pass, with its loads and its stores."""
        packed, shape = step.packed, self.shape(step.span)
        for value in step.loads:
            self.on_chip[value] = self.load(self.in_memory(value))
        if step.direct:
            self._store(self.in_memory(step.stores[0][1]), packed.formula, step.columns)
            return
        result = reduced = None
        if isinstance(packed.result, Access):
            result = (
                self.on_chip[step.replaces] if step.replaces else self.empty(shape, packed.type)
            )
            self.on_chip[packed.result] = result
        if isinstance(packed.reduced, Access):
            reduced = self.empty(self.shape(span_of(packed.reduced)), Type.FLOAT32)
            self.on_chip[packed.reduced] = reduced
        if step.pieces and result:
            self._shuffle(self.on_chip[packed.formula.a], result, step.columns, step.pieces)
        else:
            self.compute(shape, packed.formula, step.columns, result, reduced, packed.reduction)
        for value, target in step.stores:
            if value.type is Type.FLOAT32:
                self._store(self.in_memory(target), Formula(value), None)
                continue
            regions = [self.in_memory(target), self.on_chip[value]]
            for into, part in _commands(regions[0].shape, regions, None):
                self.kernel.store(into.whole_view(), self.tile(part))

    def compute(
        self,
        shape: tuple[int, ...],
        formula: Formula,
        columns: list[int] | None,
        result: Region | None,
        reduced: Region | None = None,
        reduction: Reduction = Reduction.NONE,
    ) -> None:
        """A formula on the chip's values, with its results and its reductions left there."""
        targets = [region for region in (result, reduced) if region]
        for written, steps in self._maps(shape, formula, targets, columns):
            if reduced:
                steps |= {"reduction": reduction, "reduced": self.tile(written[-1])}
            floats.append(self.kernel, self.tile(written[0]) if result else None, **steps)

    def _shuffle(
        self, source: Region, target: Region, columns: list[int] | None, pieces: Pieces
    ) -> None:
        for old, new in _commands(target.shape, [source, target], columns):
            rows, start = [range(size) for size in new.shape[:2]], 0
            for piece, negated in zip(*pieces, strict=True):
                into = new.cut(*rows, range(start, start := start + len(piece)))
                formula = Formula(self.tile(old.cut(*rows, piece)), c=-1.0 if negated else None)
                steps: dict[str, Any] = formula._asdict() | {"shape": into.shape}
                floats.append(self.kernel, self.tile(into), **steps)

    def _store(self, target: Region, formula: Formula, columns: list[int] | None) -> None:
        for (part,), steps in self._maps(target.shape, formula, [target], columns):
            del steps["shape"]
            floats.float_store(self.kernel, part.whole_view(), **steps)

    def _maps(
        self,
        shape: tuple[int, ...],
        formula: Formula,
        targets: list[Region],
        columns: list[int] | None,
    ) -> Iterator[tuple[list[Region], dict[str, Any]]]:
        """For each command, its part of the targets, and the arguments of its float map."""
        steps = formula._asdict()
        read = {name: self.on_chip[x] for name, x in steps.items() if isinstance(x, Access)}
        for regions in _commands(shape, [*targets, *read.values()], columns):
            tiles = dict(zip(read, map(self.tile, regions[len(targets) :]), strict=True))
            yield regions[: len(targets)], steps | tiles | {"shape": regions[0].shape}


def _commands(
    shape: tuple[int, ...], regions: list[Region], columns: list[int] | None
) -> Iterator[list[Region]]:
    """The regions, broadcast to `shape`, in as few pieces of planes, rows and columns as can be.

    The columns are the given axes, or else as many as lie side by side in every region.
    """
    regions = [region.broadcast(shape) for region in regions]
    axes = list(zip(shape, zip(*(it.strides for it in regions), strict=True), strict=True))
    unit = 1, tuple(region.type.nbytes for region in regions)
    outer = merge_axes([axis for at, axis in enumerate(axes) if at not in (columns or ())])
    if columns is not None:
        (inner,) = merge_axes([axes[at] for at in columns]) or [unit]
    elif outer and all(own in (0, size) for own, size in zip(outer[-1][1], unit[1], strict=True)):
        inner = outer.pop()
    else:
        inner = unit
    *looped, planes, rows = [unit, unit, *outer]
    sizes, strides = (planes[0], rows[0], inner[0]), (planes[1], rows[1], inner[1])
    for index in itertools.product(*(range(size) for size, _ in looped)):
        starts = [[at * it for it in steps] for at, (_, steps) in zip(index, looped, strict=True)]
        yield [
            Region(it.slot, it.offset + sum(start[n] for start in starts), sizes, own, it.type)
            for n, (it, own) in enumerate(zip(regions, zip(*strides, strict=True), strict=True))
        ]
