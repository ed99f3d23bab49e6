"""Arrays that stay on a device."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .operand import Operand
from .weights import PackedOperand

if TYPE_CHECKING:
    from .device import Device

#: Given a DeviceArray, these would multiply on the host and look as if the device had.
_HOST_PRODUCTS = {np.dot, np.vdot, np.inner, np.tensordot, np.einsum, np.linalg.multi_dot}


class DeviceArray(NDArrayOperatorsMixin):
    """An array that belongs to a device. `device.asarray` makes one, and only a kernel changes it.

    `@` and `np.matmul` run on the device. `np.asarray` copies the values back, as does any
    element-wise operation, which then runs in NumPy and gives a NumPy array.
    """

    def __init__(self, device: "Device", operand: Operand) -> None:
        self._device = device
        self._operand = operand

    @property
    def device(self) -> "Device":
        """The device, or the context of one, that holds the array."""
        return self._device

    @property
    def shape(self) -> tuple[int, ...]:
        """As in NumPy."""
        return self._operand.shape

    @property
    def dtype(self) -> np.dtype:
        """As in NumPy."""
        return self._operand.dtype

    @property
    def ndim(self) -> int:
        """As in NumPy."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """As in NumPy."""
        return math.prod(self.shape)

    @property
    def _is_packed(self) -> bool:
        return isinstance(self._operand, PackedOperand)

    def _through_unit(self, unit: Any) -> "DeviceArray":
        """What a custom unit does when it is called on the array."""
        return DeviceArray(self._device, self._device._apply(unit, self))

    def __repr__(self) -> str:
        return f"<DeviceArray {self.shape} {self.dtype} on {self._device.uri}>"

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __reduce__(self) -> Any:
        raise TypeError("a DeviceArray cannot be pickled or copied; use np.asarray() of it")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a DeviceArray cannot be read without a copy")
        values = self._device._read(self._operand)
        return values if dtype is None else values.astype(dtype, copy=False)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        outputs = options.get("out", ())
        changed = inputs[:1] if method == "at" else outputs
        if any(isinstance(array, DeviceArray) for array in changed):
            raise TypeError("a DeviceArray cannot be changed; assign the result to a new name")
        if ufunc is np.matmul:
            if unknown := sorted(options.keys() - {"out"}):
                raise TypeError(f"np.matmul of a DeviceArray takes no {unknown[0]}= argument")
            return self._device.matmul(*inputs, out=outputs[0] if outputs else None)
        if ufunc.signature is not None:
            raise _host_product(ufunc.__name__)
        options = {name: _on_host(value) for name, value in options.items()}
        return getattr(ufunc, method)(*map(_on_host, inputs), **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in _HOST_PRODUCTS:
            raise _host_product(function.__name__)
        # An ndarray's own handler runs NumPy's code, which reads this array through __array__.
        return np.empty(0).__array_function__(function, (), args, options)


def _on_host(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, DeviceArray) else value


def _host_product(name: str) -> TypeError:
    return TypeError(
        f"np.{name} would multiply a DeviceArray on the host; use @ to multiply on the device, "
        "or np.asarray() to copy the array back first"
    )
