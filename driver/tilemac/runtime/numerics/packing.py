"""Values as the bytes that the array's optional formats take. `Matmul` has the layouts."""

import numpy as np

from tilemac_spec.formats import Format

from ..residency import Matrix


def grouped(values: np.ndarray, size: int) -> np.ndarray:
    """[..., k, n] as [..., groups, size, n], with zeros to fill the last group."""
    *batch, k, n = values.shape
    if k % size:
        values = np.concatenate([values, np.zeros((*batch, -k % size, n), values.dtype)], axis=-2)
    return values.reshape(*batch, -(-k // size), size, n)


def bfloat16_bits(values: np.ndarray) -> np.ndarray:
    """The nearest bfloat16 to each value's float32, with ties to even, as uint16."""
    with np.errstate(over="ignore", invalid="ignore"):
        singles = values.astype(np.float32, order="C")
    # Rounding could carry a NaN's low bits into an infinity, or into the sign.
    singles[np.isnan(singles)] = np.nan
    bits = singles.view(np.uint32)
    bits += (bits >> 16 & 1) + 0x7FFF
    return (bits >> 16).astype("<u2")


def pack_nibbles(values: np.ndarray) -> np.ndarray:
    """[k, n] of int8 from -8 to 7, with each two rows in one."""
    pairs = grouped(values, 2)
    return pairs[:, 0] & 0xF | pairs[:, 1] << 4


def unpack_nibbles(packed: np.ndarray, k: int) -> np.ndarray:
    """The first `k` rows that `pack_nibbles` was given."""
    rows, n = packed.shape
    return np.stack([packed << 4 >> 4, packed >> 4], axis=1).reshape(2 * rows, n)[:k]


def two_largest(sizes: np.ndarray) -> np.ndarray:
    """Which two of each [..., 4, n] are the largest. The earlier wins a tie."""
    beaten = np.zeros(sizes.shape, np.uint8)
    for late in range(4):
        for early in range(late):
            late_wins = sizes[..., late, :] > sizes[..., early, :]
            beaten[..., early, :] += late_wins
            beaten[..., late, :] += ~late_wins
    return beaten < 2


def compress(dense: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A 2:4 [..., k, n] as the weights kept, [..., blocks, 4, n], and a byte of their positions."""
    blocks = grouped(dense, Format.SPARSE.block_depth)
    *outer, _, n = blocks.shape
    fours = blocks.reshape(*outer, 2, 4, n)
    chosen = two_largest(fours != 0)
    order = np.arange(4, dtype=np.uint8)[:, None]
    places = np.stack([np.where(chosen, order, 3).min(-2), np.where(chosen, order, 0).max(-2)], -2)
    kept = np.take_along_axis(fours, places, axis=-2).reshape(*outer, 4, n)
    return kept, np.bitwise_or.reduce(places.reshape(kept.shape) << 2 * order, axis=-2)


def decompress(kept: np.ndarray, positions: np.ndarray, k: int) -> np.ndarray:
    """The first `k` rows that `compress` was given."""
    *batch, blocks, _, n = kept.shape
    order = np.arange(4, dtype=np.uint8)[:, None]
    places = (positions[..., None, :] >> 2 * order & 3) + order // 2 * 4
    dense = np.zeros((*batch, blocks, 8, n), kept.dtype)
    np.put_along_axis(dense, places, kept, axis=-2)
    return dense.reshape(*batch, 8 * blocks, n)[..., :k, :]


def sparse_rows(kept: np.ndarray, positions: np.ndarray) -> Matrix:
    """Compressed 8-bit weights as stored rows."""
    # A load could flip uint8 into int8, but it would flip the positions too.
    if kept.dtype == np.uint8:
        kept = kept ^ 0x80
    blocks = np.concatenate([positions.view(kept.dtype)[..., None, :], kept], axis=-2)
    return Matrix.of(blocks.reshape(-1, blocks.shape[-1]), Format.SPARSE)


def sparse_matrix(dense: np.ndarray) -> Matrix:
    """A stack of 2:4 matrices of 8-bit weights as stored rows."""
    return sparse_rows(*compress(dense))
