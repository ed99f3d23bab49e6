"""Floats, cut exactly into 8-bit slices that share one scale along each line.

A line is a row of the left operand or a column of the right one. Each value is

    2**scale[line] * sum over s of digit[s] * 256**-s,      with digit[s] in [-128, 127]

and slice s is the matrix of every value's digit[s]. With digits of both signs, a small value has
only zeros in the leading slices, whatever its own sign.
"""

import numpy as np

#: 53 bits of mantissa, shifted by up to 7 to meet a slice's edge, and a carry, fit in 8 digits.
_DIGITS = 8
_HALVES = np.uint64(0x8080808080808080)


class Digits:
    """The slices of a [lines, k] array of finite float64, and the measures that rank them."""

    def __init__(self, values: np.ndarray) -> None:
        peak, peak_exponent = np.frexp(np.abs(values).max(axis=1))
        #: Brings each line's largest magnitude to at most 127, so no carry leaves slice 0.
        self.scale = peak_exponent - 7 + (peak > 127 / 128)

        # A line may span 263 slices but one value spans 8, so each value keeps its own 8 digits
        # and the number of the last slice that they fall in.
        fraction, exponent = np.frexp(values)
        low_bits = np.where(values == 0, 53, self.scale[:, None] - exponent + 53)
        self._last = ((low_bits + 7) // 8).astype(np.int16)
        whole = np.ldexp(fraction, 53 + 8 * self._last - low_bits).astype(np.int64)
        # Adding 128 to each byte makes the carries; taking it off again leaves signed digits.
        self._packed = (whole.view(np.uint64) + _HALVES) ^ _HALVES

        #: share[s, k]: the largest fraction of a value at position k that slice s holds.
        #: norm[s]: the largest 2-norm of a line of slice s, in units of the line's scale.
        self.share, self.norm = self._measure(np.abs(whole))

        magnitudes = np.ldexp(np.abs(values), -self.scale[:, None])
        #: The largest 2-norm of a line.
        self.length = float(np.ldexp(np.linalg.norm(magnitudes, axis=1), self.scale).max())
        magnitudes.sort(axis=1)
        #: floor[r]: no line's r-th smallest magnitude is below this, lines of zeros aside.
        self.floor = magnitudes.min(axis=0, where=(peak > 0)[:, None], initial=128)

    def slice(self, index: int) -> np.ndarray:
        """One slice, as int8."""
        place = self._last - index
        digits = (self._packed >> (8 * (place % _DIGITS)).astype(np.uint8)).astype(np.int8)
        return digits * ((place >= 0) & (place < _DIGITS))

    def _measure(self, whole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lines, k = whole.shape
        count = int(self._last.max()) + 1
        share, squares = np.zeros(count * k), np.zeros(count * lines)
        inverse = 1 / np.maximum(whole, 1)
        for place in range(_DIGITS):
            digits = (self._packed >> np.uint8(8 * place)).astype(np.int8)
            if digits.any():
                size = np.abs(digits, dtype=np.float64)
                index = np.maximum(self._last - place, 0).astype(np.intp)
                position, line = index * k + np.arange(k), index * lines + np.arange(lines)[:, None]
                np.maximum.at(share, position.ravel(), (size * 256.0**place * inverse).ravel())
                np.add.at(squares, line.ravel(), np.square(size).ravel())
        norm = np.sqrt(squares.reshape(count, lines).max(axis=1))
        return share.reshape(count, k), np.ldexp(norm, -8 * np.arange(count))
