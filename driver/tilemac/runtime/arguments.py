"""Users' arrays as the arguments of an executable that sees each as its row-major bytes."""

import itertools
from collections.abc import Mapping

import numpy as np

from ..compiler.executable import Executable, Role
from .array import DeviceArray
from .graph.buffers import dense_rows, padded_pitch
from .graph.rearrange import rearranged
from .launch import Launcher
from .operand import Operand, held
from .residency import Matrix

Array = np.ndarray | DeviceArray


def checked_array(name: str, value: object) -> Array:
    """The same, provided that commands can take it."""
    if not isinstance(value, Array) or value.dtype.kind not in "biufV":
        kind = getattr(value, "dtype", type(value).__name__)
        raise TypeError(f"{name} must be an array of numbers, not {kind}")
    if value.dtype.hasobject or isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{name} must be a plain array of numbers")
    return value


def check_writeable(name: str, array: Array) -> None:
    """Refuse to store to a DeviceArray that NumPy would have made a view."""
    if (operand := held(array, name)) and not operand.writeable:
        raise ValueError(
            f"{name} is stored to, but it came from .T, reshape or an index, which copy, so the "
            "original would not change; pass the original, or a copy made with astype"
        )


def run(
    launcher: Launcher, executable: Executable, arrays: Mapping[str, Array], *, trusted: bool
) -> None:
    """Run and wait. An error leaves the outputs as they were.

    Hand-written commands are not `trusted`: they may fault, so they write to copies, and one array
    under two names is one buffer to them. Compiled ones keep no order between two slots, so each
    input is read as it was before the call.
    """
    written = {s.name: arrays[s.name] for s in executable.slots if s.role is Role.OUTPUT}
    _check_outputs(launcher, written)
    with launcher.using():
        by_array: dict[object, Matrix] = {}
        matrices: dict[str, Matrix] = {}
        for name, array in arrays.items():
            names = [other for other in arrays if arrays[other] is array]
            copy = (
                (name in written and len(names) > 1)
                if trusted
                else not written.keys().isdisjoint(names)
            )
            key = name if trusted else id(array)
            matrices[name] = by_array[key] = by_array.get(key) or _matrix(launcher, array, copy)
            matrices[name].in_place |= (
                name in written and isinstance(array, DeviceArray) and not copy
            )
        for name, array in written.items():
            if operand := held(array, name):
                operand.derived.clear()
        with launcher.using("execute", *arrays.values()):
            launcher.launch(executable, matrices).wait()
            results = {
                n: matrices[n].read() for n, a in written.items() if isinstance(a, np.ndarray)
            }
        for name, array in written.items():
            if isinstance(array, np.ndarray):
                little = array.dtype.newbyteorder("<")
                np.copyto(array, results[name].view(little).reshape(array.shape))
            elif array.size:
                array.__tilemac_operand__().storage = matrices[name]


def _check_outputs(launcher: Launcher, outputs: Mapping[str, Array]) -> None:
    for name, array in outputs.items():
        check_writeable(name, array)
        if isinstance(array, DeviceArray):
            Operand.of(array, name, launcher)
        elif not array.flags.writeable:
            raise TypeError(f"{name} is written to, so it must be a writable NumPy array")
    hosts = {name: array for name, array in outputs.items() if isinstance(array, np.ndarray)}
    for (first, x), (second, y) in itertools.combinations(hosts.items(), 2):
        if x is not y and np.shares_memory(x, y):
            raise ValueError(f"both {first} and {second} are written to, and they overlap")


def _matrix(launcher: Launcher, array: Array, copy: bool) -> Matrix:
    """An array's dense bytes. A DeviceArray that is there already does not leave the device."""
    if isinstance(array, DeviceArray) and array.size:
        operand = array.__tilemac_operand__()
        if operand.owner is launcher and operand.weights is None:
            if not (copy or padded_pitch(operand)):
                return dense_rows(operand)
            if twin := rearranged(launcher, operand, operand.shape):
                return twin.rows()
            return Operand(array.shape, np.asarray(array)).rows(dense=True)
    values = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
    return Matrix.of(values.reshape(1, -1).view(np.uint8), dense=True)
