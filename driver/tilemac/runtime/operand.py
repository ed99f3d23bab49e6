"""An operand or a result, wherever its values are."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from tilemac_spec.formats import Format

from .dtypes import check_dtype
from .launch import Launcher
from .residency import Matrix

T = TypeVar("T")


def held(value: object, role: str, *, packed: bool = False) -> "Operand | None":
    """The operand inside a DeviceArray or packed weights, which only some roles take."""
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{role} is a masked array; say what the gaps hold with .filled()")
    operand = value.__tilemac_operand__() if hasattr(value, "__tilemac_operand__") else None
    if operand and operand.weights is not None and not packed:
        raise TypeError(
            f"{role} is packed weights, which can only be the right operand of one device's "
            "matmul; np.asarray() unpacks them"
        )
    return operand


class Operand:
    """An array of any shape: a NumPy array, or a Matrix that holds its rows."""

    #: How it goes to the array as a right operand, and the packed weights that it stands for.
    format = Format.INT8
    weights: Any = None
    #: The launcher of the DeviceArray that it is in, and whether a kernel may store to that.
    owner: Launcher | None = None
    writeable = True

    def __init__(self, shape: tuple[int, ...], storage: np.ndarray | Matrix) -> None:
        self.shape, self.dtype, self.storage = shape, storage.dtype.newbyteorder("="), storage
        self.derived: dict[Hashable, Any] = {}

    @classmethod
    def of(
        cls, value: object, role: str, on: Launcher | None = None, *, packed: bool = False
    ) -> "Operand":
        """Whatever NumPy can make an array of. A DeviceArray stays where it is, if that is `on`."""
        if (operand := held(value, role, packed=packed)) and on:
            if operand.owner not in (None, on):
                raise ValueError(
                    f"{role} belongs to another device or context, {operand.owner.device!r}, "
                    f"than {on.device!r}; move it with device.asarray()"
                )
            return operand
        array = np.asarray(value)
        check_dtype(array.dtype, role)
        return cls(array.shape, array)

    def values(self) -> np.ndarray:
        """The values on the host. They may be the operand's own, so do not change them."""
        if isinstance(self.storage, Matrix):
            return self.storage.read().reshape(self.shape)
        return self.storage

    def matrix(self, columns: int) -> Matrix:
        """The operand as rows of this length, ready to be placed on the device."""
        if isinstance(self.storage, Matrix):
            return self.rows() if len(self.shape) > 1 else self.storage
        return Matrix.of(self.storage.reshape(-1, columns))

    def rows(self, *, dense: bool = False) -> Matrix:
        """The matrix that holds its values from now on, by rows of its last axis if it has one."""
        [columns] = self.shape[-1:] or [1]
        if not isinstance(self.storage, Matrix) or self.storage.columns != columns:
            values = self.values().astype(self.dtype, copy=False).reshape(-1, columns)
            self.storage = Matrix.of(values, dense=dense)
        return self.storage

    def derive(self, key: Hashable, make: Callable[[], T]) -> T:
        """`make()`, made once, so that a DeviceArray is sliced once however often it is used."""
        if key not in self.derived:
            self.derived[key] = make()
        return self.derived[key]
