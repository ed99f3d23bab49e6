"""Products of bfloat16, and of quantised weights. Sparse ones take the ordinary paths."""

from collections.abc import Iterator

import numpy as np

from tilemac_spec.formats import Format

from .. import dtypes
from ..launch import Launcher
from ..matmul.jobs import Job
from ..matmul.pieces import results
from ..matmul.shapes import Geometry, Shape
from ..operand import Operand
from ..residency import Matrix
from ..weights import QuantizedWeights
from .floats import FloatProduct, Lines
from .packing import bfloat16_bits

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
#: So many 8-bit slices hold each activation to 2**-23 of the largest in its row.
_SLICES = 3
#: A job takes as many groups as keep its results under this, which bounds the host's memory.
_JOB_BYTES = 16 << 20


def multiply_bfloat16(launcher: Launcher, geometry: Geometry, a: Operand, b: Operand) -> np.ndarray:
    """The float32 product of the operands, once each is rounded to bfloat16."""

    def rounded(operand: Operand, stack: Shape) -> Matrix:
        def make() -> Matrix:
            return Matrix.of(bfloat16_bits(operand.values()).reshape(-1, stack[-1]), Format.BF16)

        return operand.derive(("bfloat16", stack[-1]), make)

    m, n, k = geometry.m, geometry.n, geometry.k
    a_items, b_items = geometry.pairing()
    left, right = rounded(a, geometry.a_stack), rounded(b, geometry.b_stack)
    launcher.count(passes=1)
    [bits] = results(launcher, [Job(left, right, m, n, k, a_items * m, b_items * k)])
    return bits.view(np.float32)


def multiply_quantized(
    launcher: Launcher,
    geometry: Geometry,
    a: Operand,
    b: Operand,
    weights: QuantizedWeights,
    precision: str | None,
) -> np.ndarray:
    """The device gives each group's exact sums, and the host scales them and adds them up."""
    m, n = geometry.m, geometry.n
    lines = (
        None if dtypes.is_native(a.dtype) else Lines.of(a, geometry.a_stack, _FLOAT64, left=True)
    )
    left, units = _sliced(lines, precision) if lines else (a.matrix(geometry.k), np.ones((1, m)))
    launcher.count(passes=len(units))

    jobs = list(_group_jobs(left, b.matrix(n), weights))
    total, done = np.zeros((left.rows, n)), 0
    for sums in results(launcher, jobs):
        for group in sums:
            total += np.multiply(group, weights.scales[done], dtype=np.float64)
            done += 1
    with np.errstate(all="ignore"):
        product = (total.reshape(-1, m, n) * units[:, :, None]).sum(axis=0).astype(np.float32)

    if lines and (wild := (lines.has_nan | (lines.infinities > 0))[0]).any():
        # Where an infinity or a NaN lands depends on each weight's sign, as in any float product.
        rows, plain = Operand.of(a.values().reshape(m, -1)[wild], "a"), Operand.of(b.values(), "b")
        some = Geometry.of(rows.shape, plain.shape)
        product[wild] = FloatProduct(launcher, some, rows, plain, _FLOAT32).run("int8", None)[0]
    return product


def _sliced(lines: Lines, precision: str | None) -> tuple[Matrix, np.ndarray]:
    """8-bit slices of the activations, one under another, and what 1 stands for in each row."""
    if precision == "int8":
        slices, peak = lines.quantized
        return slices.matrix((0,)), peak.T / 127
    digits = lines.digits
    numbers = [0, *(s for s in range(1, min(_SLICES, len(digits.norm))) if digits.norm[s])]
    units = np.ldexp(1.0, digits.scale - 8 * np.array(numbers)[:, None])
    return lines.exact.matrix(tuple(numbers)), units


def _group_jobs(left: Matrix, right: Matrix, weights: QuantizedWeights) -> Iterator[Job]:
    """A product for each group, in order. A short last group is a job of its own."""
    (k, n), size = weights.shape, weights.group
    whole, most = k - k % size, size * max(1, _JOB_BYTES // (4 * left.rows * n))
    runs = [(range(first, min(first + most, whole), size), size) for first in range(0, whole, most)]
    if whole < k:
        runs.append((range(whole, whole + 1), k - whole))
    for starts, depth in runs:
        columns = np.array(starts)
        rows = columns // right.format.block_depth
        yield Job(left, right, left.rows, n, depth, np.zeros_like(rows), rows, a_columns=columns)
