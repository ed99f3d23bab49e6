"""Weights that take less room than a byte each: quantised, or 2:4 sparse."""

import abc
import operator
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from tilemac_spec.formats import Format

from . import dtypes, interop
from .limits import check_fits_host
from .numerics import packing
from .operand import Operand
from .residency import Matrix

#: The sums of a longer group could wrap an accumulator.
LONGEST_GROUP = 1 << 16
#: A pickle also names this module and its class, so those cannot move.
PICKLE_VERSION = 2


class PackedWeights(abc.ABC):
    """A right operand for `matmul` and `Device.asarray`. `np.asarray` gives its values back."""

    shape: tuple[int, ...]
    dtype: np.dtype
    _format: Format
    #: From each key of a pickle, which never changes, to its attribute.
    _PICKLED: ClassVar[dict[str, str]]

    @property
    @abc.abstractmethod
    def nbytes(self) -> int:
        """The bytes that it holds."""

    @abc.abstractmethod
    def _values(self) -> np.ndarray: ...

    @abc.abstractmethod
    def _matrix(self) -> Matrix: ...

    def __getstate__(self) -> dict[str, Any]:
        state = {key: getattr(self, name) for key, name in self._PICKLED.items()}
        return state | {"version": PICKLE_VERSION, "shape": self.shape, "dtype": self.dtype}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (version := state.get("version", 1)) not in (1, PICKLE_VERSION):
            raise ValueError(f"these weights were pickled at version {version}; upgrade tilemac")
        # Version 1 has the same keys, some with an underscore in front.
        state = {key.lstrip("_"): value for key, value in state.items()}
        self.shape, self.dtype = state["shape"], state["dtype"]
        for key, name in self._PICKLED.items():
            setattr(self, name, state[key])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("packed weights cannot be read without a copy")
        return np.asarray(self._values(), dtype)

    def __tilemac_operand__(self) -> Operand:
        return PackedOperand(self, self._format, self._matrix)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.linalg.matrix_power:
            raise interop.refusal("linalg.matrix_power")
        return interop.array_function(function, args, options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # Left to NumPy, `a @ w` would multiply on the host and look as if the device had.
        raise TypeError(
            f"np.{ufunc.__name__} does not take {self!r}; multiply with tm.matmul(a, w) or "
            "a @ device.asarray(w), or unpack it with np.asarray()"
        )


class QuantizedWeights(PackedWeights):
    """Integers of `bits` bits. That at [k, n] stands for itself times `scales[k // group, n]`."""

    _PICKLED: ClassVar = {"bits": "bits", "group": "group", "scales": "scales", "rows": "_rows"}

    def __init__(self, steps: np.ndarray, scales: np.ndarray, bits: int, group: int) -> None:
        self.shape, self.dtype = steps.shape, np.dtype(np.float32)
        self.scales, self.bits, self.group = scales, bits, group
        self._rows = packing.pack_nibbles(steps) if bits == 4 else steps
        self._finish()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._finish()

    def _finish(self) -> None:
        self.scales.flags.writeable = False
        self._format = Format.INT4 if self.bits == 4 else Format.INT8

    @property
    def nbytes(self) -> int:
        """The bytes of the integers and of the scales."""
        return self._rows.nbytes + self.scales.nbytes

    def __repr__(self) -> str:
        return f"<QuantizedWeights {self.shape}, {self.bits} bits in groups of {self.group}>"

    def _values(self) -> np.ndarray:
        k = self.shape[0]
        steps = packing.unpack_nibbles(self._rows, k) if self.bits == 4 else self._rows
        return steps * self.scales[np.arange(k) // self.group]

    def _matrix(self) -> Matrix:
        return Matrix.of(self._rows, self._format)


class SparseWeights(PackedWeights):
    """Two of each four weights along K, and where they were."""

    _format = Format.SPARSE
    _PICKLED: ClassVar = {"kept": "_kept", "positions": "_positions"}

    def __init__(self, dense: np.ndarray) -> None:
        self.shape, self.dtype = dense.shape, dense.dtype
        self._kept, self._positions = packing.compress(dense)

    @property
    def nbytes(self) -> int:
        """The bytes of the weights kept and of their positions."""
        return self._kept.nbytes + self._positions.nbytes

    def __repr__(self) -> str:
        return f"<SparseWeights {self.shape} {self.dtype}>"

    def _values(self) -> np.ndarray:
        return packing.decompress(self._kept, self._positions, self.shape[-2])

    def _matrix(self) -> Matrix:
        return packing.sparse_rows(self._kept, self._positions)


class PackedOperand(Operand):
    """Packed weights in a product. Their place on the device lasts as long as this does."""

    def __init__(self, weights: PackedWeights, format: Format, pack: Callable[[], Matrix]) -> None:
        super().__init__(weights.shape, np.empty(0, weights.dtype))
        self.weights, self.format, self._pack = weights, format, pack

    def values(self) -> np.ndarray:
        return np.asarray(self.weights)

    def matrix(self, columns: int) -> Matrix:
        return self.derive("stored rows", self._pack)


def quantize(w: ArrayLike, *, bits: int = 4, group: int | None = 128) -> QuantizedWeights:
    """A [K, N] matrix rounded to 4 or 8 bits, as a right operand whose products are float32.

    Each `group` rows of a column share a scale, which brings their largest magnitude to 7, or to
    127. With None, the whole column does. 4 bits need a device with `Config(int4=True)`.
    """
    if _integer(bits, "bits") not in (4, 8):
        raise ValueError(f"bits must be 4 or 8, not {bits}")
    values = Operand.of(w, "w").values()
    if values.ndim != 2:
        raise ValueError(f"quantize takes a [K, N] matrix, not shape {values.shape}")
    k, n = values.shape
    whole = min(max(2, k + k % 2), LONGEST_GROUP)
    size = whole if group is None else _integer(group, "group")
    if not 0 < size <= LONGEST_GROUP:
        raise ValueError(f"group must be from 1 to {LONGEST_GROUP}, or None, not {size}")
    if bits == 4 and size % 2 and size < k:
        raise ValueError(f"group must be even, since two weights share a byte, not {size}")

    check_fits_host(16 * values.size, f"quantising a matrix of shape {values.shape}")
    with np.errstate(over="ignore"):
        singles = values.astype(np.float32)
    if len(wild := np.argwhere(~np.isfinite(singles))):
        row, column = wild[0]
        raise ValueError(
            f"w[{row}, {column}] is {values[row, column]}; only what is finite in float32 can be "
            "quantised"
        )
    groups, largest = packing.grouped(singles, min(size, whole)), 2 ** (bits - 1) - 1
    scales = np.abs(groups).max(axis=1, keepdims=True) / np.float32(largest)
    steps = np.rint(groups / np.where(scales > 0, scales, 1)).clip(-largest, largest)
    rows = steps.astype(np.int8, order="C").reshape(len(groups) * groups.shape[1], n)[:k]
    return QuantizedWeights(rows, scales[:, 0], int(bits), size)


def sparsify(w: ArrayLike, *, prune: bool = False) -> SparseWeights:
    """A [..., K, N] with two zeros or more in each four rows of a column, as a right operand.

    Its products equal those of `w`, and need a device with `Config(sparse=True)`. Any other `w` is
    refused, unless `prune` is set: then each four keep their two largest magnitudes.
    """
    source = Operand.of(w, "w")
    if len(source.shape) < 2:
        raise ValueError(f"sparsify takes a [K, N] matrix or a stack, not shape {source.shape}")
    values = source.values()
    check_fits_host(8 * values.nbytes, f"compressing a matrix of shape {values.shape}")
    values = values.astype(np.int8 if values.dtype == bool else source.dtype, copy=False)
    fours, k = packing.grouped(values, 4), values.shape[-2]
    if prune:
        kept = np.where(packing.two_largest(_magnitudes(fours)), fours, np.zeros((), fours.dtype))
        *batch, groups, _, n = kept.shape
        return SparseWeights(kept.reshape(*batch, 4 * groups, n)[..., :k, :])

    counts = (fours != 0).sum(axis=-2, dtype=np.uint8)
    if (crowded := counts > 2).any():
        *batch, group, column = first = np.unravel_index(crowded.argmax(), crowded.shape)
        place = ", ".join(map(str, [*batch, f"{4 * group}:{min(4 * group + 4, k)}", column]))
        raise ValueError(
            f"w is not 2:4 sparse: w[{place}] has {counts[first]} values that are not zero, and is "
            f"the first of {crowded.sum():,} such groups; prune=True keeps the two largest of each"
        )
    return SparseWeights(values)


def _magnitudes(values: np.ndarray) -> np.ndarray:
    """Sizes to rank by. A NaN counts as infinite, so that pruning does not hide it."""
    if dtypes.is_float(values.dtype):
        sizes = np.abs(values.astype(np.float64))
        return np.where(np.isnan(sizes), np.inf, sizes)
    # The least integer is its own absolute value, until it is read as unsigned.
    return np.abs(values).view(f"u{values.itemsize}")


def _integer(value: Any, name: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    return operator.index(value)
