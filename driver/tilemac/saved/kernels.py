"""Saving a kernel's tile IR, and running a saved one."""

import inspect
from collections.abc import Iterable, Sequence

import numpy as np

from tilemac_spec.config import Config

from ..compiler.executable import Executable, Role, Slot
from ..compiler.graph.nodes import DTYPES
from ..compiler.passes.lower import lower
from ..compiler.tile.builder import Kernel
from ..compiler.tile.ir import Type
from ..compiler.tile.parser import parse_kernel
from ..compiler.tile.printer import kernel_text
from ..errors import CompileError
from ..frontends.importer import Port
from ..runtime import arguments
from ..runtime.device import Device, launcher_of
from .checks import check_executable
from .contents import SavedKernel, built_for

_DTYPES: dict[Type, np.dtype] = {
    **DTYPES,
    Type.BFLOAT16: np.dtype("<u2"),
    Type.FLOAT32: np.dtype("<f4"),
}


def save_kernel(
    variants: Sequence[Kernel], parameters: Sequence[Slot], configs: Sequence[Config]
) -> SavedKernel:
    """Kernels that all compute the same, with the fastest one's commands for each Config."""
    texts = [kernel_text(kernel.ops, parameters) for kernel in variants]
    # Compiling from the text refuses now what could not be loaded later.
    kernels, (slots, *_) = zip(*(parse_kernel(t, "the kernel's IR") for t in texts), strict=True)
    if all(slot.role is Role.INPUT for slot in slots):
        raise CompileError("the kernel stores nothing, so there is nothing to save")
    builds = tuple(_fastest(kernels, slots, config) for config in configs)
    return SavedKernel(slots, tuple(map(str.encode, texts)), builds)


def _fastest(variants: Iterable[Kernel], slots: tuple[Slot, ...], config: Config) -> Executable:
    """Of the variants that compile for this Config, that with the fewest estimated cycles."""
    programs, errors = [], []
    for kernel in variants:
        try:
            programs.append(lower(kernel, config, slots))
        except CompileError as error:
            errors.append(error)
    if not programs:
        raise errors[0]
    return min(programs, key=lambda program: program.estimated_cycles)


class KernelProgram:
    """A saved kernel on a device. Call it with its arrays, in order or by name."""

    def __init__(self, saved: SavedKernel, name: str, device: Device) -> None:
        self._launcher = launcher_of(device)
        self._saved, self._name, self._device = saved, name, device
        self._signature = _python_signature(saved, name)
        builds = built_for(saved.commands, device.config)
        self._precompiled = bool(builds)
        self._executable = builds[0] if builds else self._compile()
        if self._executable.slots != saved.slots:
            raise ValueError(f"cannot load {name}: its commands are for other arrays")
        check_executable(self._executable, device.config)

    @property
    def inputs(self) -> tuple[Port, ...]:
        """Every array that a call takes, in order. Each has a name, a shape and a dtype."""
        return tuple(map(_port, self._saved.slots))

    @property
    def outputs(self) -> tuple[Port, ...]:
        """Those of them that it stores to."""
        return tuple(_port(slot) for slot in self._saved.slots if slot.role is Role.OUTPUT)

    @property
    def precompiled(self) -> bool:
        """Whether the commands are the file's own, and were not compiled on loading."""
        return self._precompiled

    def __call__(self, /, *args: object, **kwargs: object) -> None:
        """Run, and wait. The outputs change in place, unless there is an error."""
        try:
            given = self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{self._name} takes {self._signature}: {error}") from None
        arrays = {port.name: _checked(port, given[port.name]) for port in self.inputs}
        outputs = [port.name for port in self.outputs]
        if len({id(arrays[name]) for name in outputs}) < len(outputs):
            raise ValueError(
                f"{', '.join(outputs)} are written to, so they must be separate arrays"
            )
        arguments.run(self._launcher, self._executable, arrays, trusted=True)

    def __repr__(self) -> str:
        return f"<kernel of {self._name} on {self._device.uri}: {'; '.join(map(str, self.inputs))}>"

    def _compile(self) -> Executable:
        kernels = []
        for text in self._saved.variants:
            kernel, parameters = parse_kernel(text.decode(errors="replace"), f"{self._name}'s IR")
            if parameters != self._saved.slots:
                raise ValueError(f"cannot load {self._name}: its IR is for other arrays")
            kernels.append(kernel)
        try:
            return _fastest(kernels, self._saved.slots, self._device.config)
        except CompileError as error:
            raise CompileError(f"{self._name} cannot run on this device: {error}") from None


def _python_signature(saved: SavedKernel, name: str) -> inspect.Signature:
    arrays = {s.index for s in saved.slots if s.role in (Role.INPUT, Role.OUTPUT) and not s.offset}
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    try:
        if len(arrays) < len(saved.slots) or not saved.variants:
            raise ValueError("it has no IR, or an array without a slot of its own")
        return inspect.Signature([inspect.Parameter(slot.name, kind) for slot in saved.slots])
    except (ValueError, IndexError) as error:
        raise ValueError(f"cannot load {name}: {error}") from None


def _port(slot: Slot) -> Port:
    """NumPy has no type for bfloat16 or packed weights, so those are their bits and stored rows."""
    name, shape, type = slot.name, slot.shape, slot.type
    if type.array_format.block_depth > 1 and len(shape) > 1:
        shape = (*shape[:-2], type.array_format.stored_rows(shape[-2]), shape[-1])
    return Port(name, shape, _DTYPES.get(type, np.dtype(np.uint8)))


def _checked(port: Port, value: object) -> arguments.Array:
    array = arguments.checked_array(port.name, value)
    if array.dtype.newbyteorder("<") != port.dtype:
        raise TypeError(f"{port.name} must be {port.dtype}, not {array.dtype}")
    if array.shape != port.shape:
        raise ValueError(
            f"the kernel was compiled for {port.name} of shape {port.shape}, not {array.shape}"
        )
    return array
