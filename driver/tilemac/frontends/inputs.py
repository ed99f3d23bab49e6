"""Checking the inputs of a run against a model's ports."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..runtime.array import DeviceArray
from .importer import Port


def checked(ports: Sequence[Port], given: object) -> dict[str, np.ndarray]:
    """An array for each port. Nothing is cast in silence, since that could change the answer."""
    if not isinstance(given, Mapping):
        example = ", ".join(f"{port.name!r}: ..." for port in ports)
        raise TypeError(
            f"the inputs must be a dict by name, {{{example}}}, not {type(given).__name__}"
        )
    names = [port.name for port in ports]
    takes = "it takes " + ("; ".join(map(str, ports)) or "none")
    if unknown := [name for name in given if name not in names]:
        raise ValueError(f"the model has no input named {_either(unknown)}; {takes}")
    if missing := [name for name in names if name not in given]:
        raise ValueError(f"the model was given no input named {_either(missing)}; {takes}")
    arrays = {port.name: _array(port, given[port.name]) for port in ports}
    named_sizes: dict[str, tuple[int, str]] = {}
    for port in ports:
        _check_shape(port, arrays[port.name].shape, named_sizes)
    return arrays


def _either(names: Sequence[object]) -> str:
    return " or ".join(map(repr, names))


def _array(port: Port, value: object) -> Any:
    if isinstance(value, DeviceArray) and value.dtype == port.dtype:
        return value
    array = np.asarray(value)
    if array.dtype.newbyteorder("=") == port.dtype:
        return array.astype(port.dtype, copy=False)
    if not hasattr(value, "dtype") and array.dtype.kind in "biuf":
        # Python's numbers have no width of their own.
        with np.errstate(all="ignore"):
            cast = array.astype(port.dtype)
        if port.dtype.kind == "f" or np.array_equal(cast, array):
            return cast
        raise ValueError(f"the input {port.name!r} must be {port.dtype}, and its values do not fit")
    quantised = port.dtype.kind in "iu" and port.dtype.itemsize == 1
    advice = "quantise it as the model expects" if quantised else "convert it with .astype()"
    raise TypeError(f"the input {port.name!r} must be {port.dtype}, not {array.dtype}; {advice}")


def _check_shape(port: Port, shape: tuple[int, ...], named: dict[str, tuple[int, str]]) -> None:
    if port.shape is None:
        return
    if not _fits(port.shape, shape):
        advice = "; add the batch axis with x[None]" if _fits(port.shape, (1, *shape)) else ""
        raise ValueError(
            f"the input {port.name!r} must have shape {port.shape}, not {shape}{advice}"
        )
    for name, size in zip(port.shape, shape, strict=True):
        if isinstance(name, str):
            first, owner = named.setdefault(name, (size, port.name))
            if size != first:
                raise ValueError(
                    f"the size {name!r} is {first} in the input {owner!r}, but {size} in "
                    f"{port.name!r}, whose shape is {port.shape}"
                )


def _fits(wanted: Sequence[int | str | None], shape: Sequence[int]) -> bool:
    return len(wanted) == len(shape) and all(
        not isinstance(size, int) or size == given
        for size, given in zip(wanted, shape, strict=True)
    )
