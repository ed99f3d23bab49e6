"""Writing a launch's results into the caller's arrays, once all of it has succeeded."""

import itertools
from collections.abc import Collection

import numpy as np

from ..runtime.arguments import check_writeable
from ..runtime.array import DeviceArray
from ..runtime.device import launcher_of
from .arguments import Arguments


def check_outputs(arguments: Arguments, slots: Collection[int]) -> None:
    """Refuse to store to these slots if that could not be done, or would depend on an order."""
    for slot in slots:
        check_writeable(arguments.arrays[slot].name, arguments.values[slot])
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
    with launcher_of(array.device).using():
        operand = array.__tilemac_operand__()
        operand.derived.clear()
        matrix = operand.rows()
        rows = values.reshape(matrix.rows, matrix.columns)
        if matrix.pinned:
            matrix.upload(rows)
        else:
            matrix.host, matrix.buffer = rows, None
