"""An operand or a result, wherever its values are."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from tilemac_spec.formats import Format

from .dtypes import check_dtype
from .residency import Matrix

T = TypeVar("T")


def check_plain(value: object, role: str) -> None:
    """Refuse what `np.asarray` would change the meaning of."""
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{role} is a masked array; say what the gaps hold with .filled()")
    if getattr(value, "_is_packed", False) is True:
        raise TypeError(
            f"{role} is packed weights, which can only be the right operand of one device's "
            "matmul; np.asarray() unpacks them"
        )


class Operand:
    """An array of any shape: a NumPy array, or a Matrix that holds its rows."""

    #: How it goes to the array, as a right operand.
    format = Format.INT8

    def __init__(self, shape: tuple[int, ...], storage: np.ndarray | Matrix) -> None:
        self.shape = shape
        self.dtype = storage.dtype.newbyteorder("=")
        self.storage = storage
        self._derived: dict[Hashable, Any] = {}

    @classmethod
    def of(cls, value: object, role: str) -> "Operand":
        """Whatever NumPy can make an array of. Nothing is copied."""
        check_plain(value, role)
        array = np.asarray(value)
        check_dtype(array.dtype, role)
        return cls(array.shape, array)

    def values(self) -> np.ndarray:
        """The values on the host. They may be the operand's own, so do not change them."""
        if isinstance(self.storage, Matrix):
            return self.storage.read().reshape(self.shape)
        return self.storage

    def copy(self) -> np.ndarray:
        """The values, for the caller to keep."""
        fresh = isinstance(self.storage, Matrix) and self.storage.host is None
        return self.values() if fresh else self.values().copy()

    def matrix(self, columns: int) -> Matrix:
        """The operand as rows of this length, ready to be placed on the device."""
        if isinstance(self.storage, Matrix):
            return self.storage
        return Matrix.of(self.storage.reshape(-1, columns))

    def rows(self) -> Matrix:
        """Its rows along its last axis, as the matrix that holds its values from now on."""
        if not isinstance(self.storage, Matrix) or self.storage.columns != self.shape[-1]:
            self.storage = Matrix.of(self.values().reshape(-1, self.shape[-1]))
        return self.storage

    def forget_derived(self) -> None:
        """A kernel has changed the values."""
        self._derived.clear()

    def derive(self, key: Hashable, make: Callable[[], T]) -> T:
        """`make()`, made once, so that a DeviceArray is sliced once however often it is used."""
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]
