"""Kernels around a custom unit: on the rows of an array, or on a product's sums as they leave."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from tilemac_spec.config import Config
from tilemac_spec.custom import UnitSpec

from ...errors import CompileError
from ..executable import Executable, Role, Slot
from ..passes.lower import lower
from ..tile.builder import Kernel
from ..tile.ir import MemorySpace, Tile, Type, View
from ..tile.layout import LONGEST_SIDE, capacity
from ..vector.arithmetic import Arithmetic
from .cuts import spans
from .matmul import matmul_kernel, matmul_slots
from .matmul_tiling import choose_tiling
from .problem import C_SLOT, MatmulProblem


def result_shape(unit: UnitSpec, given: tuple[int, ...]) -> tuple[int, ...]:
    """That of a unit's results, for an input of this shape."""
    if unit.elementwise:
        return given
    if given[-1:] != (unit.inputs,):
        raise ValueError(f"{unit.name} takes rows of {unit.inputs}, not an array of shape {given}")
    return (*given[:-1], unit.outputs)


class UnitStep(NamedTuple):
    """A unit, what is done to a value on its way there, and the type that its results get."""

    unit: UnitSpec
    arithmetic: Arithmetic
    type: Type

    def columns(self, given: int) -> int:
        """The length of a row of results."""
        return given if self.unit.elementwise else self.unit.outputs

    def store(
        self, kernel: Kernel, tile: Tile, bias: Tile | None, whole: View, at: tuple[int, int]
    ) -> None:
        """Put the results for a tile in `whole`, where the tile starts `at` that row and column."""
        found = kernel.map(
            tile, type=self.type, arithmetic=self.arithmetic, bias=bias, unit=self.unit
        )
        kernel.store(whole.part(at[0], found.rows, at[1], found.columns), found)


def row_blocks(unit: UnitSpec, source: View, config: Config) -> Iterator[tuple[range, range]]:
    """The rows and columns of each tile in which a matrix goes through a unit."""
    room, itemsize = capacity(MemorySpace.PARAMETER, config), source.type.nbytes
    if not unit.elementwise and source.columns * itemsize > room:
        raise CompileError(
            f"{unit.name} takes rows of {source.columns * itemsize:,} bytes of {source.type}, "
            f"and the vector unit's scratchpad holds {room:,}; use a larger Config.parameter_kib"
        )
    # Several tiles fit at once, so that loads stay ahead.
    elements = min(room // 4 // itemsize, LONGEST_SIDE)
    across = spans(source.columns, elements if unit.elementwise else source.columns)
    return itertools.product(spans(source.rows, max(elements // len(across[0]), 1)), across)


@functools.lru_cache(maxsize=64)
def compile_rows(step: UnitStep, source: View, target: View, config: Config) -> Executable:
    """Each row of `source` through the unit, to the same row of `target`."""
    kernel = Kernel()
    for rows, columns in row_blocks(step.unit, source, config):
        tile = kernel.load(source.part(rows.start, len(rows), columns.start, len(columns)))
        step.store(kernel, tile, None, target, (rows.start, columns.start))
    ends = ("source", Role.INPUT, source), ("target", Role.OUTPUT, target)
    slots = (Slot(name, role, v.slot, (v.rows, v.columns), v.type) for name, role, v in ends)
    return lower(kernel, config, slots)


@functools.lru_cache(maxsize=64)
def compile_fused(step: UnitStep, problem: MatmulProblem, config: Config) -> Executable:
    """A product whose sums go from the accumulators through the unit, and only then to memory."""
    narrowest = 1 if step.unit.elementwise else problem.n
    tiling = choose_tiling(problem, config, lambda columns: problem.m * (columns >= narrowest))

    def store(kernel: Kernel, sums: Tile, bias: Tile | None, c: View, at: tuple[int, int]) -> None:
        whole = View(C_SLOT, c.offset, c.rows, step.columns(c.columns), c.pitch, step.type)
        step.store(kernel, sums, bias, whole, at)

    slots, shape = matmul_slots(problem), (problem.m, step.columns(problem.n))
    slots[C_SLOT] = slots[C_SLOT]._replace(shape=shape, type=step.type)
    return lower(matmul_kernel(problem, tiling, store=store), config, slots)
