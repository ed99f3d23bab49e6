"""A matrix product as a kernel in the tile IR."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tilemac_spec.config import Config

from ..executable import Executable, Role, Slot
from ..passes.lower import check_length, lower
from ..passes.selection import expect_format
from ..tile.builder import Kernel
from ..tile.ir import Tile, Type, View
from ..tile.layout import Piece
from .matmul_stacks import choose_stacks
from .matmul_tiling import Tiling, choose_tiling
from .problem import A_SLOT, B_SLOT, BIAS_SLOT, C_SLOT, TYPES, MatmulProblem, Stack


@functools.lru_cache(maxsize=256)
def compile_matmul(problem: MatmulProblem, config: Config) -> Executable:
    """The command buffer that computes `problem` on a device of this Config."""
    if min(problem.m, problem.n, problem.k, len(problem.batch)) < 1:
        raise ValueError(
            f"a product needs sizes of at least 1, not m={problem.m}, n={problem.n}, "
            f"k={problem.k} in a batch of {len(problem.batch)}"
        )
    expect_format(problem.format, config)
    stacked = choose_stacks(problem, config) if len(problem.batch) > 1 else None
    tiling, stacks = stacked or (choose_tiling(problem, config), [*map(Stack, problem.batch)])
    # Dots and stores are never dropped, so a hopeless size is refused before any time is spent.
    check_length(len(stacks) * tiling.m.parts * tiling.n.parts * (tiling.k.parts + 1))
    return lower(matmul_kernel(problem, tiling, stacks), config, matmul_slots(problem))


def matmul_slots(problem: MatmulProblem) -> list[Slot]:
    """The shapes are those of one product. The pitches and the batch are the problem's."""
    a_type, b_type, c_type = TYPES[problem.format, problem.a_unsigned, problem.b_unsigned]
    return [
        Slot("a", Role.INPUT, A_SLOT, (problem.m, problem.k), a_type),
        Slot("b", Role.INPUT, B_SLOT, (problem.k, problem.n), b_type),
        Slot("c", Role.OUTPUT, C_SLOT, (problem.m, problem.n), c_type),
        *[Slot("bias", Role.INPUT, BIAS_SLOT, (problem.n,), Type.INT32)] * problem.bias,
    ]


def _store(kernel: Kernel, sums: Tile, bias: Tile | None, c: View, at: tuple[int, int]) -> None:
    kernel.store(c.part(at[0], sums.rows, at[1], sums.columns), sums, bias)


def matmul_kernel(
    problem: MatmulProblem, tiling: Tiling, stacks: Sequence[Stack] = (), store: Callable = _store
) -> Kernel:
    """Each block of the result in turn: sum its products over the depth, then store it."""
    m, n, k = problem.m, problem.n, problem.k
    a_type, b_type, c_type = TYPES[problem.format, problem.a_unsigned, problem.b_unsigned]
    kernel = Kernel()
    biases = View(BIAS_SLOT, 0, 1, n, 4 * n, Type.INT32)
    for (a_at, b_at, c_at), (a_step, b_step, c_step), planes in stacks or map(Stack, problem.batch):
        a = View(A_SLOT, a_at, m, k, problem.a_pitch, a_type, planes if a_step else 1, a_step)
        b_planes = planes if b_step or not a_step else 1
        b = View(B_SLOT, b_at, k, n, problem.b_pitch, b_type, b_planes, b_step)
        c = View(C_SLOT, c_at, m, n, problem.c_pitch, c_type, planes, c_step)
        for rows, columns in tiling.blocks():
            sums = sum_block(kernel, a, b, rows, columns, tiling.k.pieces())
            bias = kernel.load(biases.part(0, 1, *columns)) if problem.bias else None
            store(kernel, sums, bias, c, (rows[0], columns[0]))
    return kernel


def sum_block(
    kernel: Kernel, a: View, b: View, rows: Piece, columns: Piece, chunks: list[Piece], **zeros: Any
) -> Tile:
    """One block of a @ b, which stays in the accumulators while the depth streams past."""
    sums = None
    for depth in chunks:
        left, right = kernel.load(a.part(*rows, *depth)), kernel.load(b.part(*depth, *columns))
        sums = kernel.dot(left, right, into=sums, **zeros)
    assert sums is not None
    return sums
