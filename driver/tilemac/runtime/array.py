"""Arrays that stay on a device."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from . import dtypes, interop
from .graph.rearrange import rearranged
from .launch import Launcher
from .limits import check_fits_host
from .matmul.units import UnitCall
from .numerics.methods import check_device
from .operand import Operand, held
from .residency import Matrix

if TYPE_CHECKING:
    from .device import Device

_BASIC = (int, np.integer, slice, type(...))


class DeviceArray(NDArrayOperatorsMixin):
    """An array that belongs to a device. `device.asarray` makes one, and only a kernel changes it.

    `@` and `np.matmul` run on the device, and `.T`, indexing, `reshape` and `astype` make a copy
    there. `np.asarray` copies the values back, as does any element-wise operation, which then runs
    in NumPy and gives a NumPy array.
    """

    def __init__(self, launcher: Launcher, operand: Operand, *, writeable: bool = True) -> None:
        self._launcher, self._operand = launcher, operand
        operand.owner, operand.writeable = launcher, writeable

    @property
    def device(self) -> "Device":
        """The device, or the context of one, that holds the array."""
        return self._launcher.device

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
    def nbytes(self) -> int:
        """The bytes of its elements, as in NumPy, or those that packed weights hold."""
        weights = self._operand.weights
        return self.size * self.dtype.itemsize if weights is None else weights.nbytes

    @property
    def T(self) -> "DeviceArray":
        """A read-only copy with the axes reversed. It is made once, until the array changes."""
        return self._operand.derive("T", lambda: self._copy(np.transpose, transpose=True))

    def reshape(self, *shape: Any) -> "DeviceArray":
        """A read-only copy with another shape, which is given as in NumPy."""
        return self._copy(lambda values: values.reshape(*shape))

    def astype(self, dtype: DTypeLike) -> "DeviceArray":
        """A copy with another dtype. Values are converted as in NumPy, so integers wrap."""
        dtypes.check_dtype(wanted := np.dtype(dtype).newbyteorder("="), "the result")
        return self._copy(lambda values: values, dtype=wanted)

    def __getitem__(self, index: Any) -> Any:
        """A read-only copy of part of the array, or for one element a NumPy scalar."""
        index = interop.on_host(index)
        if (ranges := ranges_of(index, self.shape)) is None:
            part = evictable(self._launcher, np.asarray(self)[index], writeable=False)
        else:
            part = self._copy(lambda values: values[index], ranges=ranges)
        return part if part.shape else np.asarray(part)[()]

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        # One read gives all of a vector's elements.
        return iter(np.asarray(self)) if self.ndim == 1 else map(self.__getitem__, range(len(self)))

    def __contains__(self, value: object) -> bool:
        return value in np.asarray(self)

    def __repr__(self) -> str:
        return f"<DeviceArray {self.shape} {self.dtype} on {self.device.uri}>"

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __reduce__(self) -> Any:
        raise TypeError("a DeviceArray cannot be pickled or copied; use np.asarray() of it")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a DeviceArray cannot be read without a copy")
        storage = self._operand.storage
        with self._launcher.using("read", self):
            fresh = isinstance(storage, Matrix) and storage.host is None
            return np.array(self._operand.values(), dtype, copy=None if fresh else True)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(hasattr(operand, "__tilemac_trace__") for operand in inputs):
            return NotImplemented  # It is a constant of a function that `compile` is tracing.
        outputs = options.get("out", ())
        changed = inputs[:1] if method == "at" else outputs
        if any(isinstance(array, DeviceArray) for array in changed):
            raise TypeError("a DeviceArray cannot be changed; assign the result to a new name")
        if ufunc is np.matmul:
            if unknown := sorted(options.keys() - {"out"}):
                raise TypeError(f"np.matmul of a DeviceArray takes no {unknown[0]}= argument")
            return self.device.matmul(*inputs, out=outputs[0] if outputs else None)
        if ufunc.signature is not None:
            raise interop.refusal(ufunc.__name__)
        options = {name: interop.on_host(value) for name, value in options.items()}
        return getattr(ufunc, method)(*interop.on_host(inputs), **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if any(hasattr(kind, "__tilemac_trace__") for kind in types):
            return NotImplemented
        if function is np.linalg.matrix_power:
            return interop.matrix_power(*args, **options)
        return interop.array_function(function, args, options)

    def __tilemac_operand__(self) -> Operand:
        return self._operand

    def __tilemac_unit__(self, unit: Any) -> "DeviceArray":
        """What a custom unit does when it is called on the array."""
        operand = Operand.of(self, "a unit's argument", self._launcher)
        with self._launcher.using("unit", self):
            return DeviceArray(self._launcher, UnitCall(unit, self._launcher).apply(operand))

    def _copy(self, change: Callable[[np.ndarray], np.ndarray], **how: Any) -> "DeviceArray":
        """`change` says in NumPy what `how` says to the device."""
        # An array of one byte, repeated, gives NumPy's own shapes and errors.
        shape = change(np.broadcast_to(np.int8(0), self.shape)).shape
        # Where NumPy gives a view, a store to a copy would be lost.
        writeable = "dtype" in how
        if operand := rearranged(self._launcher, self._operand, shape, **how):
            return DeviceArray(self._launcher, operand, writeable=writeable)
        values = change(np.asarray(self)).astype(how.get("dtype", self.dtype), copy=False)
        return evictable(self._launcher, values, writeable=writeable)


def to_device(launcher: Launcher, values: object) -> DeviceArray:
    """`Device.asarray`."""
    launcher.check()
    if isinstance(values, DeviceArray) and values.device is launcher.device:
        return values
    if (inner := held(values, "the array", packed=True)) and inner.weights is not None:
        check_device(inner.format, launcher.config)
        return DeviceArray(launcher, inner.weights.__tilemac_operand__())
    source = Operand.of(values, "the array")
    host = source.values()
    if not (dtypes.is_native(host.dtype) and host.size and host.ndim):
        check_fits_host(host.nbytes, f"an array of shape {host.shape}")
        return evictable(launcher, host.astype(source.dtype, order="C"))
    # Products want rows that start on a beat, but an image's few channels are better with no gaps.
    dense = host.ndim > 3 and host.shape[-1] < launcher.config.bus_bytes
    matrix = Matrix((host.size // host.shape[-1], host.shape[-1]), host.dtype, dense=dense)
    matrix.pinned = True
    with launcher.using("asarray", host):
        # Room comes first, since reshaping a broadcast view may copy any amount.
        launcher.memory.place([matrix])
        matrix.upload(host.reshape(matrix.rows, matrix.columns))
    return DeviceArray(launcher, Operand(host.shape, matrix))


def evictable(launcher: Launcher, values: np.ndarray, *, writeable: bool = True) -> DeviceArray:
    """An array that owns these values, which go to the device when needed and may leave it."""
    operand = Operand.of(values, "the array")
    if dtypes.is_native(operand.dtype) and values.size and values.ndim:
        operand.rows()
    return DeviceArray(launcher, operand, writeable=writeable)


def ranges_of(index: Any, shape: tuple[int, ...]) -> tuple[range, ...] | None:
    """What a basic index takes of each axis. An index with arrays or lists in it gives None."""
    items = [item for item in (index if isinstance(index, tuple) else [index]) if item is not None]
    if any(isinstance(item, bool) or not isinstance(item, _BASIC) for item in items):
        return None
    np.broadcast_to(np.int8(0), shape)[index]
    gap = items.index(...) if ... in items else len(items)
    before, after = items[:gap], items[gap + 1 :]
    items = [*before, *[slice(None)] * (len(shape) - len(before) - len(after)), *after]
    found = (range(size)[item] for item, size in zip(items, shape, strict=True))
    return tuple(it if isinstance(it, range) else range(it, it + 1) for it in found)
