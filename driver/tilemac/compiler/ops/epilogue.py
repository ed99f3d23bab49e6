"""The fused epilogue: from a block of sums, through element-wise nodes, to memory."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tilemac_spec.config import Config
from tilemac_spec.vector import TABLE_BYTES

from ..cost import timing
from ..graph.builder import Builder
from ..graph.fuse import Fusion
from ..graph.line_buffers import OnChip
from ..graph.nodes import Elementwise, Node, Product, Tensor, UnitCall
from ..tile import parts
from ..tile.ir import MemorySpace, Tile, Type, View
from ..tile.layout import capacity, ceil_div
from ..vector import timing as vector_timing
from ..vector.arithmetic import IDENTITY
from ..vector.bounds import WORD, Bounds, unit_bounds
from ..vector.fusion import Chain, Term, chain_of
from ..vector.recipes import Recipes


class Epilogue(NamedTuple):
    """What a tiler must know of the work after a product."""

    #: How many of bias, multiplier and shift each column has.
    column_values: int
    #: Whether the sums go to memory as they are, which needs no vector unit.
    raw: bool
    result_bytes: int
    #: The element-wise nodes that follow, the element size of each input of theirs, and tables.
    steps: int
    operand_bytes: tuple[int, ...]
    tables: int
    #: Whether the results go to memory, where a row takes two cycles or more.
    stored: bool = True
    #: The passes in which the array does the one step, an add, if it does.
    passes: int = 0

    @classmethod
    def of(cls, layer: Fusion, chip: OnChip | None = None) -> "Epilogue":
        """That of a layer whose head is a product."""
        node, steps = layer.head, layer.chain
        assert isinstance(node, Product)
        raw = node.output.type is Type.INT32 and node.arithmetic == IDENTITY
        return cls(
            column_values=(node.bias is not None) + 2 * (node.multipliers is not None),
            raw=raw and node.multipliers is None and not steps,
            result_bytes=layer.output.type.nbytes,
            steps=len(steps),
            operand_bytes=tuple(tensor.type.nbytes for step in steps for tensor in step.inputs),
            tables=count_tables(steps),
            stored=not (chip and layer.output in chip.unstored),
            passes=layer.linear.passes if chip and layer.linear else 0,
        )

    def most_rows(self, columns: int, config: Config) -> int:
        """The tallest block for which the parameter scratchpad holds two epilogues' tiles."""
        if self.passes:
            # Two blocks are under way, each with two sets of sums and two operands for the array.
            sums = config.accumulator_rows // 4 // ceil_div(columns, config.cols)
            rows = min(sums, capacity(MemorySpace.ACTIVATION, config) // 8 // columns)
            return min(
                max(rows, columns <= config.cols),
                self._replace(passes=0, steps=0).most_rows(columns, config),
            )
        room = capacity(MemorySpace.PARAMETER, config) // 2 - self.tables * TABLE_BYTES
        room = room // columns - 4 * self.column_values
        rows = (
            room // sum(self.operand_bytes) if self.steps else (room >= 0) * config.accumulator_rows
        )
        return max(rows, columns <= config.cols)

    def cycles(self, rows: float, columns: int, config: Config) -> float:
        """The store unit's time for one block."""
        beats = ceil_div(columns * self.result_bytes, config.bus_bytes)
        if self.raw:
            return rows * max(beats, timing.drain_cycles(1, columns, config))
        lists = [columns] * self.column_values + [TABLE_BYTES // 4] * self.tables
        fixed = (
            vector_timing.configure_cycles(*lists) + (1 + self.steps) * vector_timing.VECTOR_CYCLES
        )
        row = vector_timing.vector_row_cycles(
            columns, (1, 1) if self.passes else (1, *self.operand_bytes), self.result_bytes, config
        )
        return fixed + rows * max(row, beats, 1 + self.stored)


def count_tables(steps: Sequence[Elementwise | UnitCall]) -> int:
    """How many of these nodes have a table."""
    return sum(isinstance(step, Elementwise) and step.table is not None for step in steps)


def store_sums(
    builder: Builder,
    layer: Fusion,
    sums: Tile,
    shape: tuple[int, ...],
    block: Sequence[range],
    chip: OnChip | None = None,
) -> None:
    """Finish one block of a product, whose output is seen under `shape`."""
    node, chip = layer.head, chip or OnChip()

    def load(tensor: Tensor) -> Chain:
        if tensor.shape != node.output.shape:
            row = builder.region(tensor, tensor.shape[-1:])
            return builder.emitter.load(row.broadcast(shape).cut(*block).view())
        if buffer := chip.buffers.get((tensor, MemorySpace.PARAMETER)):
            tile = buffer.read((block[-3], block[-2], block[-1]))
            return Chain(Term(tile), Bounds(*tensor.type.limits))
        return builder.emitter.load(block_of(builder, tensor, shape, block))

    made = {node.output: requantised(builder, node, sums, block[-1])}
    _run_steps(builder, layer.chain, made, (sums.rows, sums.columns), load)
    write_block(builder, layer.output, made[layer.output], shape, block, chip)


def block_of(
    builder: Builder, tensor: Tensor, shape: tuple[int, ...], block: Sequence[range]
) -> View:
    """Where a block lies in memory, of a tensor that is seen under `shape`."""
    return builder.region(tensor, shape).broadcast(shape).cut(*block).view()


def requantised(builder: Builder, node: Node, sums: Tile, columns: range) -> Chain:
    """A product's own results, from the sums of these columns."""
    assert isinstance(node, Product)
    bias, multipliers, shifts = _column_values(builder, node, columns)
    term = Term(sums, bias=bias, by_column=multipliers and shifts and (multipliers, shifts))
    return chain_of(node.arithmetic, node.output.type, Chain(term, WORD))


def write_block(
    builder: Builder,
    tensor: Tensor,
    value: Chain,
    shape: tuple[int, ...],
    block: Sequence[range],
    chip: OnChip,
) -> None:
    """Put one block of a tensor wherever later layers read it."""
    for buffer in chip.holding(tensor):
        for planes, target in buffer.targets((block[-3], block[-2], block[-1])):
            builder.emitter.write(target, value, planes)
    if tensor not in chip.unstored:
        builder.emitter.store(block_of(builder, tensor, shape, block), value)


def _column_values(builder: Builder, node: Product, columns: range) -> list[Tile | None]:
    """The bias, the multipliers and the shifts of some columns, where it has them, in one load."""
    lists = node.bias, node.multipliers, node.shifts
    if not (given := [it.ravel()[columns.start : columns.stop] for it in lists if it is not None]):
        return [None] * len(lists)
    stacked = builder.constant((node, columns), lambda: np.stack(given)[None], Type.INT32)
    tile = builder.kernel.load(stacked.view())
    rows = (parts.part(tile, slice(row, row + 1)) for row in range(tile.rows))
    return [None if it is None else next(rows) for it in lists]


def store_steps(
    builder: Builder,
    steps: Sequence[Elementwise | UnitCall],
    made: dict[Tensor, Chain],
    output: Tensor,
    part: Callable[[Tensor], View],
) -> None:
    """Run nodes on one block, and store it. What is not `made` yet is loaded from its `part`."""
    emitter, target = builder.emitter, part(output)
    _run_steps(builder, steps, made, (target.rows, target.columns), lambda t: emitter.load(part(t)))
    emitter.store(target, made[output])


def _run_steps(
    builder: Builder,
    steps: Sequence[Elementwise | UnitCall],
    made: dict[Tensor, Chain],
    size: tuple[int, int],
    load: Callable[[Tensor], Chain],
) -> None:
    emitter, recipes = builder.emitter, Recipes(builder.emitter, size)
    for step in steps:
        # A map that no second operand can join goes ahead of that operand's load.
        for tensor in made.keys() & step.inputs:
            if step.inputs[1:] and not made[tensor].ends_at_total:
                made[tensor] = emitter.plain(made[tensor])
        x, *others = (made.get(tensor) or load(tensor) for tensor in step.inputs)
        type = step.output.type
        if isinstance(step, UnitCall):
            value = recipes.unit(step.unit, x, unit_bounds(step.unit)[1])
        elif table := builder.row(step.table, range(TABLE_BYTES), type):
            index = recipes.arithmetic(step.arithmetic, Type.INT32, x, *others)
            value = recipes.lookup(Chain(Term(table), Bounds(*type.limits)), index)
        else:
            value = recipes.arithmetic(step.arithmetic, type, x, *others)
        made[step.output] = value
