"""Running a compiled kernel: on whole arrays if they fit the device, or else on parts."""

import math
from collections.abc import Mapping

import numpy as np

from tilemac_build import progress

from ..compiler.executable import Executable
from ..driver import Fence
from ..errors import OutOfDeviceMemory
from ..runtime.array import DeviceArray
from ..runtime.device import Device, launcher_of
from ..runtime.launch import Argument, Launcher
from ..runtime.limits import check_fits_host
from ..runtime.residency import Matrix
from .arguments import Arguments
from .compiled import Box, CompiledKernel, Reach
from .outputs import check_outputs, write


def run(device: Device, compiled: CompiledKernel, arguments: Arguments) -> None:
    """Run a launch and wait for it."""
    written = [slot for slot, buffer in enumerate(compiled.trace.buffers) if buffer.written]
    check_outputs(arguments, written)
    with (launcher := launcher_of(device)).using("kernel", *arguments.values):
        results = _Launch(launcher, compiled, arguments).run() if compiled.steps else {}
        launcher.count(passes=int(any(step.program.macs for step in compiled.steps)))
        for slot, values in results.items():
            write(arguments.values[slot], values, stored_elements(compiled, slot))


def stored_elements(compiled: CompiledKernel, slot: int) -> np.ndarray:
    """For each element of an array's rows, whether the launch writes it."""
    *outer, columns = compiled.trace.buffers[slot].shape
    stored = np.zeros((math.prod(outer), columns), bool)
    for box in compiled.stored(slot):
        stored[box.slices()] = True
    return stored


class _Launch:
    """`run` gives the rows of each output that has not been changed where it lies."""

    def __init__(self, launcher: Launcher, compiled: CompiledKernel, arguments: Arguments) -> None:
        self._launcher, self._memory = launcher, launcher.memory
        self._compiled, self._buffers = compiled, compiled.trace.buffers
        self._values = arguments.values
        used = (slot for slot, b in enumerate(self._buffers) if b.read or b.written)
        self._matrices = {slot: self._matrix(slot) for slot in used}

    def run(self) -> dict[int, np.ndarray]:
        matrices, context = self._matrices.values(), self._launcher.context
        commands = max(len(step.program.commands) for step in self._compiled.steps)
        try:
            self._memory.place(matrices)
            self._memory.with_room(lambda: context.allocate(commands), matrices)
        except OutOfDeviceMemory:
            for slot, matrix in self._matrices.items():
                if not isinstance(self._values[slot], DeviceArray):
                    matrix.buffer = None
            return self._in_parts()
        return self._whole()

    def _matrix(self, slot: int) -> Matrix:
        value, buffer = self._values[slot], self._buffers[slot]
        if isinstance(value, DeviceArray):
            operand = value.__tilemac_operand__()
            if buffer.written:
                operand.derived.clear()
                operand.rows().in_place = True
            return operand.rows()
        check_fits_host(2 * value.nbytes, f"{buffer.name}, of shape {value.shape},")
        shape = value.size // value.shape[-1], value.shape[-1]
        if not buffer.read:
            return Matrix(shape, buffer.dtype)
        return Matrix.of(value.astype(buffer.dtype, copy=False).reshape(shape))

    def _whole(self) -> dict[int, np.ndarray]:
        pitches = {slot: matrix.pitch for slot, matrix in self._matrices.items()}
        # The steps' own commands expect rows that start on a beat, which a dense array lacks.
        aligned = all(self._memory.pitch(pitch) == pitch for pitch in pitches.values())
        fences = []
        for step in self._compiled.steps:
            lowered = step.program if aligned else self._compiled.lower(*step[:2], pitches)
            fences.append(self._submit(lowered, step.reach, {}))
        for fence in fences:
            fence.wait()
        return {
            slot: matrix.read()
            for slot, matrix in self._matrices.items()
            if self._buffers[slot].written and not isinstance(self._values[slot], DeviceArray)
        }

    def _submit(self, executable: Executable, reach: Reach, parts: Mapping[int, Matrix]) -> Fence:
        """Bind each slot to a copy of its box, or else to that box within the whole array."""
        arguments: dict[str, Argument] = {}
        for slot, box in reach.boxes.items():
            whole = self._matrices[slot]
            corner = box.top * whole.pitch + box.left * whole.dtype.itemsize
            arguments[self._buffers[slot].name] = parts.get(slot) or (whole, corner)
        return self._launcher.launch(executable, arguments)

    def _in_parts(self) -> dict[int, np.ndarray]:
        """Run as many programs at a time as there is room for the boxes of."""
        self._memory.evict_all()
        hosts = {}
        for slot, matrix in self._matrices.items():
            if matrix.host is None and not matrix.pinned:
                hosts[slot] = np.zeros((matrix.rows, matrix.columns), matrix.dtype)
            elif not matrix.pinned:
                hosts[slot] = matrix.read().copy() if self._buffers[slot].written else matrix.read()
        waiting = [step.programs for step in reversed(self._compiled.steps)]
        with progress.task("Running the kernel in parts", total=sum(map(len, waiting))) as task:
            while waiting:
                programs = waiting.pop()
                try:
                    self._run_part(programs, hosts)
                    task.advance(len(programs))
                except OutOfDeviceMemory as error:
                    if (half := len(programs) // 2) == 0:
                        raise OutOfDeviceMemory(
                            "even one program's commands and its parts of the arrays do not fit "
                            f"the device's memory, so give each program less to do: {error}"
                        ) from None
                    waiting += programs[half:], programs[:half]
        return {slot: rows for slot, rows in hosts.items() if self._buffers[slot].written}

    def _run_part(self, programs: range, hosts: dict[int, np.ndarray]) -> None:
        reach = self._compiled.reach(programs)
        if not reach.stored:
            return
        parts = {
            slot: self._part(hosts[slot], box, self._buffers[slot].read)
            for slot, box in reach.boxes.items()
            if slot in hosts
        }
        self._memory.place(parts.values())
        pitches = {slot: matrix.pitch for slot, matrix in (self._matrices | parts).items()}
        self._submit(self._compiled.lower(programs, reach, pitches), reach, parts).wait()
        for slot in reach.stored.keys() & parts.keys():
            values = parts[slot].read()
            for box in reach.stored[slot]:
                hosts[slot][box.slices()] = values[box.slices(within=reach.boxes[slot])]

    @staticmethod
    def _part(rows: np.ndarray, box: Box, read: bool) -> Matrix:
        return Matrix.of(rows[box.slices()]) if read else Matrix(box.shape, rows.dtype)
