"""Saving a kernel's tile IR, and running a saved one."""

import inspect
from collections.abc import Iterable, Sequence

import numpy as np

from tilemac_spec.config import Config

from ..compiler.executable import Executable, Role, Slot
from ..compiler.graph.nodes import DTYPES
from ..compiler.passes.lower import lower
from ..compiler.passes.reach import check_reach
from ..compiler.tile.builder import Kernel
from ..compiler.tile.ir import Store, Type
from ..compiler.tile.parser import parse_kernel
from ..compiler.tile.printer import kernel_text
from ..errors import CompileError
from ..frontends.importer import Port
from ..runtime.bound import checked_outputs, dense, run_bound
from ..runtime.device import Device
from .contents import KernelBuild, Parameter, Program, SavedKernel

_DTYPES: dict[Type, np.dtype] = {
    **DTYPES,
    Type.BFLOAT16: np.dtype("<u2"),
    Type.FLOAT32: np.dtype("<f4"),
}


def save_kernel(
    variants: Sequence[Kernel], parameters: Sequence[Slot], configs: Sequence[Config]
) -> SavedKernel:
    """Kernels that all compute the same, with the fastest one's commands for each Config."""
    if not (written := _written(variants[0])):
        raise CompileError("the kernel stores nothing, so there is nothing to save")
    texts = [kernel_text(kernel.ops, parameters) for kernel in variants]
    # What could not be loaded is better refused now.
    parsed = [parse_kernel(text, "the kernel's IR")[0] for text in texts]
    builds = tuple(KernelBuild(c, stored(_fastest(parsed, c, parameters))) for c in configs)
    arrays = tuple(Parameter(p.name, p.index, p.shape, p.type) for p in parameters)
    return SavedKernel(arrays, tuple(sorted(written)), tuple(map(str.encode, texts)), builds)


def stored(executable: Executable) -> Program:
    """What a file keeps of an executable."""
    return Program(executable.commands, executable.macs, executable.estimated_cycles)


def _written(kernel: Kernel) -> set[int]:
    spaces = (op.target.space for op in kernel.ops if isinstance(op, Store))
    return {space for space in spaces if isinstance(space, int)}


def _fastest(variants: Iterable[Kernel], config: Config, slots: Sequence[Slot]) -> Executable:
    """By the compiler's estimate, of those that compile for this Config."""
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
        device._check_usable()
        self._saved, self._name, self._device = saved, name, device
        self._signature = _python_signature(saved, name)
        self._slots = tuple(
            Slot(name, Role.OUTPUT if index in saved.written else Role.INPUT, index, shape, type)
            for name, index, shape, type in saved.parameters
        )
        builds = [
            Executable(build.program.commands, build.program.macs, build.config, self._slots)
            for build in saved.builds
            if build.config.matches(device.config)
        ]
        self._precompiled = bool(builds)
        self._program = builds[0] if builds else self._compile()
        sizes = {slot.index: slot.nbytes for slot in self._slots}
        check_reach(self._program.commands, device.config, sizes, saved.written)

    @property
    def inputs(self) -> tuple[Port, ...]:
        """Every array that a call takes, in order. Each has a name, a shape and a dtype."""
        return tuple(map(_port, self._saved.parameters))

    @property
    def outputs(self) -> tuple[Port, ...]:
        """Those of them that it stores to."""
        return tuple(_port(p) for p in self._saved.parameters if p.slot in self._saved.written)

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
        parameters = self._saved.parameters
        # The commands keep no order between slots, so a new view gives each a buffer of its own.
        inputs = {p.slot: _checked(_port(p), given[p.name]).view() for p in parameters}
        outputs = checked_outputs({port.name: given[port.name] for port in self.outputs})
        if len(set(map(id, outputs.values()))) < len(outputs):
            raise ValueError(
                f"{', '.join(outputs)} are written to, so they must be separate arrays"
            )
        by_slot = {p.slot: outputs[p.name] for p in parameters if p.name in outputs}
        run_bound(self._device, self._program, inputs, by_slot)

    def __repr__(self) -> str:
        return f"<kernel of {self._name} on {self._device.uri}: {'; '.join(map(str, self.inputs))}>"

    def _compile(self) -> Executable:
        kernels = []
        for text in self._saved.variants:
            kernel, parameters = parse_kernel(text.decode(errors="replace"), f"{self._name}'s IR")
            if parameters != self._slots:
                raise ValueError(f"cannot load {self._name}: its IR is for other arrays")
            kernels.append(kernel)
        try:
            return _fastest(kernels, self._device.config, self._slots)
        except CompileError as error:
            raise CompileError(f"{self._name} cannot run on this device: {error}") from None


def _python_signature(saved: SavedKernel, name: str) -> inspect.Signature:
    slots, kind = {p.slot for p in saved.parameters}, inspect.Parameter.POSITIONAL_OR_KEYWORD
    try:
        if len(slots) < len(saved.parameters) or not saved.variants:
            raise ValueError("it has no IR, or two arrays in one slot")
        return inspect.Signature([inspect.Parameter(p.name, kind) for p in saved.parameters])
    except (ValueError, IndexError) as error:
        raise ValueError(f"cannot load {name}: {error}") from None


def _port(parameter: Parameter) -> Port:
    """NumPy has no type for bfloat16 or packed weights, so those are their bits and stored rows."""
    name, _, shape, type = parameter
    if type.array_format.block_depth > 1 and len(shape) > 1:
        shape = (*shape[:-2], type.array_format.stored_rows(shape[-2]), shape[-1])
    return Port(name, shape, _DTYPES.get(type, np.dtype(np.uint8)))


def _checked(port: Port, value: object) -> np.ndarray:
    array = dense(port.name, value)
    if array.dtype != port.dtype:
        raise TypeError(f"{port.name} must be {port.dtype}, not {array.dtype}")
    if array.shape != port.shape:
        raise ValueError(
            f"the kernel was compiled for {port.name} of shape {port.shape}, not {array.shape}"
        )
    return array
