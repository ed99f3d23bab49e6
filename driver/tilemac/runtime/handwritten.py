"""Running assembly on arrays that are bound by name."""

import contextlib
import functools
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from tilemac_spec.commands import SLOTS
from tilemac_spec.config import Config
from tilemac_spec.encoding import IllegalCommand, decode
from tilemac_spec.faults import Cause

from ..compiler.reach import reach
from ..compiler.text.assembly import Assembly, parse_assembly
from ..compiler.text.reader import read_text
from ..driver import Buffer
from ..errors import CompileError, DeviceFault
from .array import DeviceArray
from .heap import Heap

if TYPE_CHECKING:
    from .device import Device

_parse = functools.lru_cache(maxsize=16)(parse_assembly)


def execute(
    device: "Device", source: str | os.PathLike[str], buffers: Mapping[str, object]
) -> None:
    """`Device.execute`."""
    assembly = _read(source)
    _check_config(assembly, device.config)
    if buffers.keys() != assembly.buffers.keys():
        wanted, given = (", ".join(names) or "none" for names in (assembly.buffers, buffers))
        raise TypeError(f"the assembly's buffers are {wanted}, and those given are {given}")
    arrays = {name: _dense(name, value) for name, value in buffers.items()}
    outputs = {name: _output(name, buffers[name]) for name in _written(assembly, arrays, device)}

    with device._using() as heap, device._calls.call("execute", *arrays.values()):
        # One array under two names is one buffer.
        distinct = {id(buffers[name]): array for name, array in arrays.items()}
        placed = {key: _upload(heap, array) for key, array in distinct.items()}
        slots: list[Buffer | None] = [None] * SLOTS
        for name, slot in assembly.buffers.items():
            slots[slot] = placed[id(buffers[name])]
        try:
            _submit(heap, assembly, slots)
            results = {name: np.empty_like(arrays[name]) for name in outputs}
            for name, result in results.items():
                placed[id(buffers[name])].read(_bytes(result))
        finally:
            for buffer in placed.values():
                buffer.free()
    for name, result in results.items():
        np.copyto(outputs[name], result)


def _read(source: str | os.PathLike[str]) -> Assembly:
    if isinstance(source, os.PathLike):
        return _parse(read_text(source), os.fspath(source))
    if not isinstance(source, str):
        raise TypeError(
            f"assembly is text or a Path, not {type(source).__name__}; "
            "tm.disassemble() turns a command buffer into text"
        )
    if source.isprintable() and os.path.isfile(source):  # noqa: PTH113, as a Path's may raise
        raise TypeError(f"a string is the assembly itself; for the file, give Path({source!r})")
    return _parse(source)


def _check_config(assembly: Assembly, config: Config) -> None:
    for name, wanted in assembly.config.items():
        if (found := getattr(config, name)) != wanted:
            raise CompileError(
                f"the assembly is for a Config with {name}={wanted}, and the device has {found}"
            )


def _dense(name: str, value: object) -> np.ndarray:
    """An array's values as the commands see them: row-major, little-endian and unpadded."""
    if not isinstance(value, np.ndarray | DeviceArray) or value.dtype.kind not in "biufV":
        kind = getattr(value, "dtype", type(value).__name__)
        raise TypeError(f"buffer {name} must be an array of numbers, not {kind}")
    if value.dtype.hasobject or isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"buffer {name} must be a plain array of numbers")
    return np.asarray(value, value.dtype.newbyteorder("<"), order="C")


def _output(name: str, value: object) -> np.ndarray:
    if not isinstance(value, np.ndarray) or not value.flags.writeable:
        raise TypeError(f"the commands write buffer {name}, so it must be a writable NumPy array")
    return value


def _written(assembly: Assembly, arrays: Mapping[str, np.ndarray], device: "Device") -> set[str]:
    """The buffers that are written. A command that leaves its buffer is refused."""
    names, written = {slot: name for name, slot in assembly.buffers.items()}, set()
    for index, record in enumerate(assembly.records):
        # An illegal command is the device's to report.
        with contextlib.suppress(IllegalCommand):
            if (span := reach(decode(record), device.config)) is None:
                continue
            if (name := names.get(span.slot)) is None:
                raise CompileError(assembly.locate(f"no .buffer names slot {span.slot}", index))
            if span.start < 0 or span.stop > arrays[name].nbytes:
                problem = (
                    f"this {'writes' if span.writes else 'reads'} bytes {span.start} to "
                    f"{span.stop - 1} of {name}, which has {arrays[name].nbytes}"
                )
                raise ValueError(assembly.locate(problem, index))
            if span.writes:
                written.add(name)
    return written


def _bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)


def _upload(heap: Heap, array: np.ndarray) -> Buffer:
    buffer = heap.with_room(lambda: heap.context.allocate(array.nbytes), keep=())
    buffer.write(_bytes(array))
    return buffer


def _submit(heap: Heap, assembly: Assembly, slots: list[Buffer | None]) -> None:
    commands = heap.context.load(assembly.commands)
    try:
        heap.with_room(lambda: heap.context.submit(commands, slots), keep=()).wait()
    except DeviceFault as fault:
        known = Cause.NONE < fault.cause < Cause.WATCHDOG or fault.cause == Cause.RACE
        if known and fault.command < len(assembly.places):
            fault.args = (assembly.locate(str(fault), fault.command),)
        raise
