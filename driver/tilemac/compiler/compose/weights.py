"""The constant right operand of a product, as int8 with scales."""

from dataclasses import dataclass
from typing import Self

import numpy as np

#: Rows that are quantised at once, so that the temporaries stay in the host's cache.
_BAND_ELEMENTS = 1 << 17


@dataclass(frozen=True, eq=False)
class Weights:
    """A matrix [K, N] that is `(values - zero) * scales - offsets`.

    Graphs that are to share one copy on the device must be given the same `values` array.
    """

    #: int8 [K, N], in any memory order.
    values: np.ndarray
    #: float32 [G, N], or [1, 1] for the whole matrix.
    scales: np.ndarray
    #: Rows that share a row of scales. With None, all do.
    group: int | None = None
    zero: int = 0
    #: float32 [G, N], for zero points that differ and cannot be subtracted from the values.
    offsets: np.ndarray | None = None
    #: 4 if every value is from -8 to 7.
    bits: int = 8

    @classmethod
    def from_float(cls, matrix: np.ndarray) -> Self:
        """Round a matrix [K, N] to int8, with a scale for each column."""
        largest = np.maximum(matrix.max(0), -matrix.min(0)).astype(np.float32)
        if not np.isfinite(largest).all():
            raise ValueError("weights with an infinity or a NaN cannot be quantised")
        scales = np.maximum(largest / 127, np.finfo(np.float32).tiny)[None]
        values = np.empty_like(matrix, np.int8)
        # Bands follow the order in memory, which for a transposed matrix is by columns.
        source, divisors, target = matrix, np.broadcast_to(scales, matrix.shape), values
        if matrix.flags.f_contiguous:
            source, divisors, target = source.T, divisors.T, target.T
        rows = max(1, _BAND_ELEMENTS // source.shape[1])
        for band in (slice(start, start + rows) for start in range(0, len(source), rows)):
            target[band] = np.rint(source[band] / divisors[band])
        return cls(values, scales)

    @classmethod
    def from_integers(
        cls,
        values: np.ndarray,
        scales: np.ndarray | float,
        zero_points: np.ndarray | int = 0,
        *,
        group: int | None = None,
        bits: int = 8,
    ) -> Self:
        """`(values - zero_points) * scales`, of int8 or uint8 values [K, N] of 8 bits or 4.

        Scales and zero points are one number, one for each column, or [G, N] with a `group`.
        """
        scales, zeros = np.atleast_2d(np.asarray(scales, np.float32), np.asarray(zero_points, int))
        if values.dtype == np.uint8:
            half = 1 << bits - 1
            values, zeros = (values - np.uint8(half)).view(np.int8), zeros - half
        if not zeros.any() or (bits == 8 and zeros.min() == zeros.max()):
            return cls(values, scales, group, int(zeros.flat[0]), bits=bits)
        groups = -(-len(values) // (group or len(values)))
        offsets = np.broadcast_to(zeros * scales, (groups, values.shape[1])).astype(np.float32)
        return cls(values, scales, group, offsets=offsets, bits=bits)
