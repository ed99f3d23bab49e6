"""The array's optional formats: packed weights, and the arithmetic of bfloat16."""

import numpy as np

from tilemac_spec.formats import ALIGNED_BITS, NAN_BITS, Format

_LEAST_NORMAL = 2.0**-126
_EXPONENT = np.uint16(0x7F80)
_LARGEST_POWER = np.uint16(0x7F00)


def centred(values: np.ndarray, zero: int, dtype: type = np.float64) -> np.ndarray:
    """Integers less their zero point, as floats."""
    floats: np.ndarray = values.astype(dtype, order="C")
    if zero:
        floats -= zero
    return floats


def expand(stored: np.ndarray, format: Format, zero: int) -> np.ndarray:
    """The weights, less their zero point, in whole blocks of [tiles, stored rows, columns]."""
    tiles, _, columns = stored.shape
    if format is Format.INT4:
        stored = np.stack([stored << 4 >> 4, stored >> 4], axis=2).reshape(tiles, -1, columns)
    if format is not Format.SPARSE:
        return centred(stored, zero)
    blocks = stored.reshape(tiles, -1, format.block_rows, columns)
    dense = np.zeros((tiles, blocks.shape[1], 2, 4, columns))
    for j in range(4):
        chosen = (blocks[:, :, :1] >> 2 * j & 3) == np.arange(4)[:, None]
        dense[:, :, j // 2] += chosen * centred(blocks[:, :, j + 1 : j + 2], zero)
    return dense.reshape(tiles, -1, columns)


def add_float_pass(sums: np.ndarray, activations: np.ndarray, weights: np.ndarray) -> None:
    """Add one step's products to `sums`, the bits of [tiles, vectors, columns] of float32.

    The operands are the bits of [tiles, vectors, depth] and [tiles, depth, columns] of bfloat16.
    """
    # With the depth outermost and the vectors innermost, NumPy's loops are long.
    a, a_power = _unpack(activations.transpose(2, 0, 1)[:, :, None, :])
    w, w_power = _unpack(weights.transpose(1, 0, 2)[:, :, :, None])
    with np.errstate(all="ignore"):
        # float64 holds every product and sum here exactly, and carries infinities and NaN along.
        terms = a_power * w_power
        least_bit = np.maximum(terms.max(axis=0), _LEAST_NORMAL**2) * 2.0**-ALIGNED_BITS
        np.multiply(a, w, out=terms)
        terms *= 1 / least_bit
        dot = _flushed(np.trunc(terms, out=terms).sum(axis=0) * least_bit).astype(np.float32)
        total = _flushed(_flushed(sums.view(np.float32)) + dot.swapaxes(1, 2))
    sums[...] = np.where(np.isnan(total), NAN_BITS, total.view(np.int32))


def _unpack(bits: np.ndarray) -> list[np.ndarray]:
    """Each value, and the power of two that its exponent stands for. Subnormals are zero."""
    exponent = bits & _EXPONENT
    wanted = np.where(exponent, bits, 0), np.minimum(exponent, _LARGEST_POWER)
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return [
            (half.astype(np.uint32, order="C") << 16).view(np.float32).astype(np.float64)
            for half in wanted
        ]


def _flushed(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) < _LEAST_NORMAL, 0, values)
