"""Floats, cut exactly into 8-bit slices that share one scale along each line.

A line is a row of the left operand or a column of the right one. Each value is

    2**scale[line] * sum over s of digit[s] * 256**-s,      with digit[s] in [-128, 127]

and slice s is the matrix of every value's digit[s]. With digits of both signs, a small value has
only zeros in the leading slices, whatever its own sign.
"""

from typing import Literal

import numpy as np

#: 53 bits of mantissa, shifted by up to 7 to meet a slice's edge, and a carry, fit in 8 digits.
_DIGITS = 8
_HALVES = np.uint64(0x8080808080808080)
#: Lines are cut in blocks of about so many values, whose working copies stay in the CPU's cache.
_BLOCK = 1 << 15


class Digits:
    """The slices of a [lines, k] array of finite floats, and the measures that rank them."""

    def __init__(self, values: np.ndarray) -> None:
        lines, k = values.shape
        # NumPy is quickest along the axis that is contiguous, so that should be the longer one.
        step = max(_BLOCK // k, 8)
        order: Literal["F", "C"] = "F" if k < min(step, lines) else "C"
        self._blocks: list[_Block] = []
        #: share[s, k]: the largest fraction of a value at position k that slice s holds.
        #: norm[s]: the largest 2-norm of a line of slice s, in units of the line's scale.
        self.share, self.norm = np.zeros((_DIGITS, k)), np.zeros(_DIGITS)
        #: floor[r]: no line's r-th smallest magnitude is below this, lines of zeros aside.
        #: length: the largest 2-norm of a line.
        self.floor, self.length = np.full(k, 128.0), 0.0
        scales = [
            self._add(values[first : first + step].astype(np.float64, order))
            for first in range(0, lines, step)
        ]
        #: Brings each line's largest magnitude to at most 127, so no carry leaves slice 0.
        self.scale = np.concatenate(scales)

    def slice(self, index: int) -> np.ndarray:
        """One slice, as int8."""
        return np.concatenate([block.slice(index) for block in self._blocks])

    def _add(self, values: np.ndarray) -> np.ndarray:
        """Cut some lines, take them into the measures, and give their scales."""
        peak, peak_exponent = np.frexp(np.abs(values).max(axis=1))
        scale = peak_exponent - 7 + (peak > 127 / 128)
        scaled = np.ldexp(values, -scale[:, None])
        whole = np.rint(wanted := scaled * 256.0 ** (_DIGITS - 1))
        if np.array_equal(whole, wanted) and np.count_nonzero(whole) == np.count_nonzero(values):
            block = _Block(whole)
        else:
            fraction, exponent = np.frexp(values)
            low_bits = np.where(values == 0, 53, scale[:, None] - exponent + 53)
            last = ((low_bits + 7) // 8).astype(np.int16)
            block = _WideBlock(whole := np.ldexp(fraction, 53 + 8 * last - low_bits), last)
        self._blocks.append(block)

        share, squares = block.measure(1 / np.maximum(np.abs(whole), 1))
        norm = np.ldexp(np.sqrt(squares), -8 * np.arange(len(squares)))
        self.share, self.norm = _larger(self.share, share), _larger(self.norm, norm)

        lengths = np.ldexp(np.sqrt(_squares(scaled)), scale)
        self.length = max(self.length, float(lengths.max()))
        magnitudes = np.abs(scaled, order="C")[peak > 0]
        magnitudes.sort(axis=1)
        if not values.flags.c_contiguous:
            magnitudes = np.asfortranarray(magnitudes)
        self.floor = np.minimum(self.floor, magnitudes.min(axis=0, initial=128))
        return scale


class _Block:
    """Lines that end within the first 8 slices, as float32's nearly always do.

    Each value is a whole number of the last slice's units, and its bytes become its digits.
    """

    def __init__(self, whole: np.ndarray) -> None:
        # Adding 128 to each byte makes the carries; taking it off again leaves signed digits.
        self._packed = (whole.astype(np.int64).view(np.uint64) + _HALVES) ^ _HALVES

    def slice(self, index: int) -> np.ndarray:
        if index >= _DIGITS:
            return np.zeros_like(self._packed, np.int8)
        return self._digits(_DIGITS - 1 - index)

    def measure(self, inverse: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each slice's shares and its largest squared norm, from 1 over each whole number."""
        share, squares = np.zeros((_DIGITS, inverse.shape[1])), np.zeros(_DIGITS)
        for place in self._places():
            size, index = np.abs(self._digits(place), dtype=np.float64), _DIGITS - 1 - place
            squares[index] = _squares(size).max()
            share[index] = np.multiply(size, inverse, out=size).max(axis=0) * 256.0**place
        return share, squares

    def _digits(self, place: int) -> np.ndarray:
        return (self._packed >> np.uint64(8 * place)).astype(np.int8)

    def _places(self) -> list[int]:
        """The bytes that are not zero in all the values."""
        used = int(np.bitwise_or.reduce(self._packed, axis=None))
        return [place for place in range(_DIGITS) if used >> 8 * place & 0xFF]


class _WideBlock(_Block):
    """Any lines. One may span 263 slices, but a value spans 8.

    So each value keeps its own 8 digits, and the number of the `last` slice that they fall in.
    """

    def __init__(self, whole: np.ndarray, last: np.ndarray) -> None:
        super().__init__(whole)
        self._last = last

    def slice(self, index: int) -> np.ndarray:
        place = self._last - index
        digits = (self._packed >> (8 * (place % _DIGITS)).astype(np.uint8)).astype(np.int8)
        return digits * ((place >= 0) & (place < _DIGITS))

    def measure(self, inverse: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lines, k = inverse.shape
        count = int(self._last.max()) + 1
        share, squares = np.zeros(count * k), np.zeros(count * lines)
        for place in self._places():
            size = np.abs(self._digits(place), dtype=np.float64)
            index = np.maximum(self._last - place, 0).astype(np.intp)
            position, line = index * k + np.arange(k), index * lines + np.arange(lines)[:, None]
            np.maximum.at(share, position.ravel(), (size * 256.0**place * inverse).ravel())
            np.add.at(squares, line.ravel(), np.square(size).ravel())
        return share.reshape(count, k), squares.reshape(count, lines).max(axis=1)


def _larger(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The larger of two measures for each slice, written over the one with more slices."""
    shorter, longer = sorted((first, second), key=len)
    np.maximum(longer[: len(shorter)], shorter, out=longer[: len(shorter)])
    return longer


def _squares(values: np.ndarray) -> np.ndarray:
    """Each line's squared 2-norm."""
    return np.einsum("ij,ij->i", values, values)
