"""Tensors as the runtime's operands, with each weight kept on the device."""

import threading
import weakref
import zlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...runtime.device import Device
from ...runtime.opening import resolve_device
from ..importer import missing_extra
from ..weights import weight_on

Arrange = Callable[[np.ndarray], np.ndarray]

#: For each storage that is alive: by device and view, the values' checksum and their operand.
_kept: weakref.WeakKeyDictionary[torch.UntypedStorage, dict[Hashable, tuple[int, Any]]]
_kept = weakref.WeakKeyDictionary()
_lock = threading.Lock()
#: A buffer that is sliced anew for each call, such as a cache of keys, must not keep every slice.
_MOST_VIEWS = 64


def array_of(tensor: torch.Tensor) -> np.ndarray:
    """The same memory. Unlike Tensor.numpy, this leaves the tensor free to be resized."""
    if tensor.device.type != "cpu":
        raise ValueError(f"the tilemac backend takes tensors on the CPU, not on {tensor.device}")
    tensor = tensor.detach().resolve_neg()
    if tensor.dtype != torch.bfloat16:
        return np.from_dlpack(tensor)
    try:
        import ml_dtypes
    except ModuleNotFoundError as error:
        raise missing_extra("a bfloat16 model", "torch", error) from None
    return np.from_dlpack(tensor.view(torch.int16)).view(ml_dtypes.bfloat16)


def checksum_of(array: np.ndarray) -> int:
    """What says whether the device's copy of a weight is still good.

    A tensor's version number is quicker to read, but misses a change that is made through `.data`.
    """
    return zlib.crc32(array.ravel(order="K").view(np.uint8).data)


def tensor_of(result: Any, dtype: torch.dtype) -> torch.Tensor:
    """A new, dense tensor. An integer that is too large wraps, as it does in PyTorch."""
    array = np.asarray(result)
    tensor = torch.empty(array.shape, dtype=dtype)
    np.copyto(array_of(tensor), array, casting="unsafe")
    return tensor


@dataclass(frozen=True)
class Site:
    """What is known of one product in a graph before it runs."""

    given_device: Device | str | None
    precision: str | None
    #: For each argument, whether its memory outlasts the call.
    lasting: tuple[bool, ...]
    channels_last: bool

    @property
    def device(self) -> Device:
        """Where the product runs."""
        return resolve_device(self.given_device)

    def operand(
        self, place: int, tensor: torch.Tensor, arrange: Arrange = np.asarray, form: Hashable = None
    ) -> Any:
        """The argument at `place`, after `arrange`, which `form` tells from other arrangements."""
        array, device = array_of(tensor), self.device
        if not self.lasting[place] or not array.size:
            return arrange(array)
        checksum = checksum_of(array)
        key = device, tensor.storage_offset(), array.shape, array.strides, array.dtype, form
        with _lock:
            views = _kept.setdefault(tensor.untyped_storage(), {})
            kept = views.pop(key, None)
            if kept is None or kept[0] != checksum:
                kept = checksum, weight_on(device, np.array(arrange(array), order="C"))
            views[key] = kept
            if len(views) > _MOST_VIEWS:
                del views[next(iter(views))]
        return kept[1]
