"""Running one command buffer on the host's arrays, each bound whole to a slot."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from tilemac_spec.commands import SLOTS

from ..compiler.executable import Executable
from ..driver import Buffer
from .array import DeviceArray
from .residency import Heap

if TYPE_CHECKING:
    from .device import Device


def dense(name: str, value: object) -> np.ndarray:
    """An array's values as commands see them: row-major, little-endian and unpadded."""
    if not isinstance(value, np.ndarray | DeviceArray) or value.dtype.kind not in "biufV":
        kind = getattr(value, "dtype", type(value).__name__)
        raise TypeError(f"{name} must be an array of numbers, not {kind}")
    if value.dtype.hasobject or isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{name} must be a plain array of numbers")
    return np.asarray(value, value.dtype.newbyteorder("<"), order="C")


def checked_outputs(given: Mapping[str, object]) -> dict[str, np.ndarray]:
    """The same, provided that each can be written and that no two overlap in part."""
    outputs: dict[str, np.ndarray] = {}
    for name, value in given.items():
        if not isinstance(value, np.ndarray) or not value.flags.writeable:
            raise TypeError(f"{name} is written to, so it must be a writable NumPy array")
        for other, array in outputs.items():
            if array is not value and np.shares_memory(array, value):
                raise ValueError(f"both {other} and {name} are written to, and they overlap")
        outputs[name] = value
    return outputs


def run_bound(
    device: "Device",
    program: Executable,
    inputs: Mapping[int, np.ndarray],
    outputs: Mapping[int, np.ndarray],
) -> None:
    """Run and wait. `inputs` are `dense`, and slots that have the same one share its buffer.

    Each of `outputs` gets the last contents of its slot, once nothing more can go wrong.
    """
    placed: dict[int, Buffer] = {}
    with device._using() as heap, device._calls.call("execute", *inputs.values()):
        try:
            for array in inputs.values():
                placed[id(array)] = placed.get(id(array)) or _upload(heap, array)
            slots = [placed[id(inputs[n])] if n in inputs else None for n in range(SLOTS)]
            device._launcher.submit(program, slots, keep=()).wait()
            results = {slot: np.empty_like(inputs[slot]) for slot in outputs}
            for slot, result in results.items():
                placed[id(inputs[slot])].read(_bytes(result))
        finally:
            for buffer in placed.values():
                buffer.free()
    for slot, result in results.items():
        np.copyto(outputs[slot], result)


def _bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)


def _upload(heap: Heap, array: np.ndarray) -> Buffer:
    buffer = heap.with_room(lambda: heap.context.allocate(array.nbytes), keep=())
    buffer.write(_bytes(array))
    return buffer
