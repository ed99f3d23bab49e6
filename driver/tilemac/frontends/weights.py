"""The constant operands of a model's products."""

import weakref
from functools import partial

import numpy as np

from ..runtime import dtypes
from ..runtime.array import DeviceArray, evictable
from ..runtime.device import Device, launcher_of

#: What a float takes at the precisions that make one pass.
_BYTES = {"int8": 1, "bf16": 2}


def weight_on(device: Device, array: np.ndarray) -> DeviceArray:
    """An array that nothing will change, which its first product uploads.

    `Device.asarray` would pin 8-bit values, and a large model would then leave no room to work in.
    These give way when memory is short, and are sent again when they are next needed.
    """
    return evictable(launcher_of(device), array)


class Weight:
    """One constant. It keeps its array alive, so that the array's id stays its own."""

    def __init__(self, device: Device, array: np.ndarray) -> None:
        self.array, self.operand = array, weight_on(device, array)

    def nbytes(self, precision: str | None) -> int:
        """About what its slices take on the device. Their number depends on the other operand."""
        if precision in _BYTES and dtypes.is_float(self.array.dtype):
            return self.array.size * _BYTES[precision]
        return self.array.nbytes


class Weights:
    """The constants on one device. Each stays for as long as some stage uses it."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._by_id: dict[int, weakref.ref[Weight]] = {}

    def of(self, array: np.ndarray) -> Weight:
        """The one Weight of this array."""
        if not (weight := self._by_id.get(id(array), lambda: None)()):
            weight = Weight(self.device, array)
            # The callback is C, so unlike a WeakValueDictionary's it cannot swallow Ctrl-C.
            self._by_id[id(array)] = weakref.ref(weight, partial(self._by_id.pop, id(array)))
        return weight
