"""The one way in which work reaches a device: an Executable, with a matrix for each slot."""

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from tilemac_spec.commands import SLOTS

from ..compiler.executable import READ_ONLY, Executable, Role, Slot
from ..driver import Context, Driver, Fence
from ..driver.context import Binding
from ..errors import DeviceFault, DeviceTimeout, TilemacError
from .overlap import arrange
from .residency import Matrix, Residency

if TYPE_CHECKING:
    from .device import Device
    from .profiling.meter import Meter

#: What a slot is bound to: a matrix, or a matrix from some byte on.
Argument = Matrix | tuple[Matrix, int]


class Launcher:
    """One context's lock, memory and submissions. All but `check` and `using` need that lock."""

    def __init__(self, device: "Device", driver: Driver, context: Context, root: "Launcher | None"):
        self.device, self.driver, self.context, self.config = device, driver, context, driver.config
        self.memory = Residency(context, driver.config.bus_bytes)
        #: The launchers of the open contexts, the first one first, and the profiles under way.
        self.family: list[Launcher] = root.family if root else []
        self.meters: list[Meter] = root.meters if root else []
        self.family.append(self)
        # Its holder gives up on a device that makes no progress, so it needs no timeout of its own.
        self.lock = threading.RLock()
        self.process, self.closed = os.getpid(), False
        self.before_closing: list[Callable[[], None]] = []
        self._constants: dict[weakref.ref[Executable], Matrix] = {}
        #: What is running, or has failed and not been reported, with the matrices that it writes.
        self._running: dict[Fence, list[weakref.ref[Matrix]]] = {}
        self._interrupted = False
        self._last: tuple[Fence, bytes] | None = None

    def check(self) -> None:
        """Raise unless this context can be used. It takes no lock, which a fork may have lost."""
        if self.process != os.getpid():
            self.context.heap.check()
        if self.closed:
            raise ValueError(f"the device {self.device.uri} is closed, and its arrays with it")

    @contextlib.contextmanager
    def using(self, call: str = "", *arrays: object) -> Iterator[None]:
        """Sole use of this context. A trace shows the block as a `call`, and those cannot nest."""
        self.check()
        with self.lock, contextlib.ExitStack() as traced:
            self.check()
            if self._interrupted:
                self._cancel_unwanted()
                self._interrupted = False
            for meter in self.meters if call else ():
                traced.enter_context(meter.call(call, arrays))
            earlier = set(self._running)
            try:
                yield
            except (DeviceFault, DeviceTimeout):
                self._running = {f: it for f, it in self._running.items() if not f.error}
                raise
            except KeyboardInterrupt:
                # Of this call's results, the user can still reach only those made in place.
                for fence in self._running.keys() - earlier:
                    kept = self._running[fence]
                    kept[:] = [ref for ref in kept if (matrix := ref()) and matrix.in_place]
                self._interrupted = True
                self._cancel_unwanted()
                raise

    def launch(
        self,
        executable: Executable,
        arguments: Mapping[str, Argument],
        shared: Mapping[Role, Matrix] = {},
    ) -> Fence:
        """Place all that an executable needs and submit it, without waiting.

        `arguments` are its inputs and outputs by name, and `shared` its arena and its state.
        """
        bound: list[tuple[Slot, Matrix, int]] = []
        for slot in executable.slots:
            if slot.role is Role.CONSTANTS:
                bound.append((slot, self.constants(executable), 0))
            elif given := shared.get(slot.role) or arguments.get(slot.name):
                bound.append((slot, *given) if isinstance(given, tuple) else (slot, given, 0))
        matrices = dict.fromkeys(matrix for _, matrix, _ in bound)
        awaited = {f: None for m in matrices for f in m.fences if f.error or not f.reached}
        for fence in awaited:
            if fence.error:
                fence.wait()
        self.memory.place(matrices)

        bindings: list[Binding] = [None] * SLOTS
        for slot, matrix, offset in bound:
            bindings[slot.index] = matrix.buffer and (matrix.buffer, offset)
        written = [matrix for slot, matrix, _ in bound if slot.role not in READ_ONLY]
        for matrix in written:
            matrix.host = None
        job, flags, last = self.context.load(executable.commands), 0, self._last
        if last and not (last[0].reached or last[0] in awaited) and self.driver.core.overlaps:
            job, flags = arrange(executable, *last, self.config)
        fence = self.memory.with_room(lambda: self.context.submit(job, bindings, flags), matrices)
        self._last = fence, job
        for matrix in written:
            matrix.fences = [*awaited, fence]
        self._running = {f: it for f, it in self._running.items() if f.error or not f.reached}
        self._running[fence] = list(map(weakref.ref, written))
        if self.meters:
            self.count(macs=executable.macs, estimated_cycles=executable.estimated_cycles)
        return fence

    def constants(self, executable: Executable) -> Matrix:
        """An executable's constants, which stay on the device while it lives and there is room."""
        key = weakref.ref(executable, self._constants.pop)
        if key not in self._constants:
            values = np.frombuffer(executable.constants, np.uint8)[None]
            self._constants[key] = Matrix.of(values, dense=True)
        return self._constants[key]

    def count(self, **amounts: int) -> None:
        """Add to the tallies of each profile that is under way."""
        for meter in list(self.meters):
            meter.add(amounts)

    def wait(self, fence: Fence | None = None) -> None:
        """Wait for a fence, or for all the work, and raise any fault that has not been reported."""
        if fence:
            fence.wait()
        else:
            self.context.synchronize()
        for each in self._running:
            if each.error:
                each.wait()

    def _cancel_unwanted(self) -> None:
        """Cancel the latest submissions, back to one whose results someone can still read."""
        unwanted = []
        for fence, written in reversed(self._running.items()):
            if any(ref() for ref in written):
                break
            unwanted.append(fence)
        for fence in unwanted:
            del self._running[fence]
        with contextlib.suppress(TilemacError):
            self.driver.cancel(unwanted)
