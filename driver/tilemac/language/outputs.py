"""Writing a launch's results into the caller's arrays, once all of it has succeeded."""

import itertools
from collections.abc import Collection

import numpy as np

from ..runtime.array import DeviceArray
from ..runtime.residency import upload
from .arguments import Arguments


def check_outputs(arguments: Arguments, slots: Collection[int]) -> None:
    """Refuse to store to these slots if that could not be done, or would depend on an order."""
    outputs = {
        arguments.arrays[slot].name: array
        for slot in sorted(slots)
        if isinstance(array := arguments.values[slot], np.ndarray)
    }
    for name, array in outputs.items():
        if not array.flags.writeable:
            raise ValueError(f"the kernel stores to {name}, which is read-only")
    for (first, x), (second, y) in itertools.combinations(outputs.items(), 2):
        if np.shares_memory(x, y):
            raise ValueError(
                f"the kernel stores to both {first} and {second}, which overlap; "
                "pass the same array for both, or separate ones"
            )


def write(array: np.ndarray | DeviceArray, values: np.ndarray, stored: np.ndarray) -> None:
    """Change the elements that are marked. For a DeviceArray, `values` has the others too."""
    values = values.reshape(array.shape)
    if isinstance(array, np.ndarray):
        np.copyto(array, values, where=stored.reshape(array.shape))
        return
    with array.device._using() as heap:
        matrix = array._operand.rows()
        rows = values.reshape(matrix.rows, matrix.columns)
        array._operand.forget_derived()
        if matrix.pinned and matrix.buffer:
            upload(matrix.buffer, rows, matrix.pitch)
        else:
            heap.release(matrix)
            matrix.host = rows
