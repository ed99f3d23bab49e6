"""8-bit products on the device: place the operands, compile, launch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tilemac_spec.config import Config
from tilemac_spec.formats import Format
from tilemac_spec.memory import round_up

from ...compiler import Executable, MatmulProblem, compile_matmul
from ...errors import OutOfDeviceMemory
from ..dtypes import INT32_MAX, largest_term
from ..launch import Argument, Launcher
from ..residency import Matrix

INT32 = np.dtype("<i4")
#: Products in one submission, which bounds the size of a command buffer and the time to compile.
_BATCH = 1024


@dataclass(frozen=True, eq=False)
class Job:
    """Products of [m, k] blocks of `a` by [k, n] blocks of `b`. Both hold 8-bit values.

    If `b` has another format, its rows are the stored ones. bfloat16 gives the bits of float32.
    """

    a: Matrix
    b: Matrix
    m: int
    n: int
    k: int
    #: For each product, the first row of its block of `a`, and of `b`.
    a_rows: np.ndarray
    b_rows: np.ndarray
    #: One row of n int32 values, added to every row of the result.
    bias: Matrix | None = None
    halving_cost: float = MatmulProblem.halving_cost
    #: The first column of each product's block of `a`, or of them all.
    a_columns: np.ndarray | int = 0

    @property
    def format(self) -> Format:
        """The array's format for this job."""
        return self.b.format

    @property
    def operands(self) -> list[Matrix]:
        """The matrices that the job reads."""
        return [self.a, self.b] + ([self.bias] if self.bias else [])

    @property
    def b_pitch(self) -> int:
        """A vector is stored as one row. As a right operand it is a column of adjacent bytes."""
        return self.b.pitch if self.b.columns == self.n else 1

    @property
    def safe_depth(self) -> int:
        """The most terms that an int32 accumulator can sum with no chance of wrapping."""
        if self.format is Format.BF16:
            return self.k
        depth = INT32_MAX // largest_term(self.a.dtype, self.b.dtype)
        return depth - depth % self.format.block_depth

    @property
    def depths(self) -> list[range]:
        """K in equal parts, each of a safe depth."""
        parts = -(-self.k // self.safe_depth)
        size = round_up(-(-self.k // parts), self.format.block_depth)
        return [range(start, min(start + size, self.k)) for start in range(0, self.k, size)]

    @property
    def result_rows(self) -> int:
        """The rows that the device writes: those of every product, for every part of K."""
        return len(self.depths) * len(self.a_rows) * self.m


def try_start(launcher: Launcher, jobs: Sequence[Job]) -> Matrix | None:
    """Start jobs of equal n, whose results fill one matrix, unless they do not fit the device."""
    result, first_row = Matrix((sum(job.result_rows for job in jobs), jobs[0].n), INT32), 0
    try:
        launcher.memory.place([*(matrix for job in jobs for matrix in job.operands), result])
        for job in jobs:
            for problem in problems(job, result.pitch, first_row):
                launch(launcher, problem, [job.a, job.b, result, job.bias])
            first_row += job.result_rows
    except OutOfDeviceMemory:
        return None
    return result


def launch(
    launcher: Launcher,
    problem: MatmulProblem,
    matrices: Sequence[Matrix | None],
    compiler: Callable[[MatmulProblem, Config], Executable] | None = None,
) -> None:
    """Compile a problem, and submit it with the matrices for a, b, c and the bias."""
    # Binding each slot where its first block starts lets like problems share one executable.
    a, b, c = map(min, zip(*problem.batch, strict=True))
    batch = tuple((x - a, y - b, z - c) for x, y, z in problem.batch)
    executable = (compiler or compile_matmul)(replace(problem, batch=batch), launcher.config)
    bound = zip(("a", "b", "c", "bias"), matrices, (a, b, c, 0), strict=False)
    arguments: dict[str, Argument] = {name: (it, start) for name, it, start in bound if it}
    launcher.launch(executable, arguments)


def problems(job: Job, c_pitch: int, first_row: int) -> Iterator[MatmulProblem]:
    """What the compiler is asked for a job whose results start at that row."""
    products = len(job.a_rows)
    for part, depth in enumerate(job.depths):
        offsets = np.column_stack(
            [
                job.a_rows * job.a.pitch + (job.a_columns + depth.start) * job.format.nbytes,
                (job.b_rows + job.format.stored_rows(depth.start)) * job.b_pitch,
                (first_row + (part * products + np.arange(products)) * job.m) * c_pitch,
            ]
        )
        for first in range(0, products, _BATCH):
            yield MatmulProblem(
                m=job.m,
                n=job.n,
                k=len(depth),
                a_pitch=job.a.pitch,
                b_pitch=job.b_pitch,
                c_pitch=c_pitch,
                halving_cost=job.halving_cost,
                a_unsigned=job.a.dtype == np.uint8,
                b_unsigned=job.b.dtype == np.uint8,
                bias=job.bias is not None and part == 0,
                batch=tuple(map(tuple, offsets[first : first + _BATCH].tolist())),
                format=job.format,
            )
