"""An open device."""

import contextlib
import os
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tilemac_spec.config import Config

from ..driver import Context, Driver
from ..transport.uri import memory_size
from . import handwritten
from .array import DeviceArray, to_device
from .launch import Launcher
from .matmul.product import multiply
from .profiling.profile import Profile, profiled
from .streams import Stream


class Device:
    """A device, or one more context on it. `tilemac.open` makes one. Threads may share it."""

    def __init__(self, driver: Driver, context: Context, root: Launcher | None = None) -> None:
        self._driver, self._context = driver, context
        self._launcher = Launcher(self, driver, context, root)

    @property
    def config(self) -> Config:
        """The accelerator's size, as its registers give it."""
        return self._driver.config

    @property
    def uri(self) -> str:
        """The resolved URI, such as "sim:verilator"."""
        return self._driver.transport.uri

    def info(self) -> dict[str, Any]:
        """What the device is and how it is doing, ready for JSON."""
        with self._launcher.using():
            return self._driver.info(self._context)

    def asarray(self, values: ArrayLike) -> DeviceArray:
        """A copy of `values` that stays with the device, so that no product sends it again."""
        return to_device(self._launcher, values)

    def matmul(
        self,
        a: ArrayLike,
        b: ArrayLike,
        *,
        out: np.ndarray | None = None,
        bias: ArrayLike | None = None,
        precision: str | None = None,
        unit: Any = None,
    ) -> Any:
        """a @ b (+ bias) on this device. See `tilemac.matmul`."""
        launcher = self._launcher
        with launcher.using():
            result = multiply(launcher, a, b, bias, precision, out, unit)
            if out is None and (isinstance(a, DeviceArray) or isinstance(b, DeviceArray)):
                return DeviceArray(launcher, result)
            with launcher.using("read", result):
                values = result.values()
        if out is None:
            return values if values.ndim else values[()]
        np.copyto(out, values)
        return out

    def execute(self, assembly: str | os.PathLike[str], /, **buffers: object) -> None:
        """Run hand-written commands, given as text or as a Path, and wait for them.

        Each `.buffer` of the assembly is an array here, which the commands see as its row-major
        bytes. Those that they write are changed in place, unless there is an error.
        """
        handwritten.execute(launcher_of(self), assembly, buffers)

    def profile(self) -> contextlib.AbstractContextManager[Profile]:
        """Measure all that the device does during the block. Leaving it waits for the work."""
        return profiled(self._launcher)

    def stream(self) -> Stream:
        """A queue for products that are not waited for."""
        return Stream(launcher_of(self))

    def context(self, memory: int | str) -> "Device":
        """Another Device on the same hardware, confined to `memory` of its own, such as "1MiB"."""
        nbytes, root = memory_size(memory), launcher_of(self).family[0]
        with root.using():
            context = root.memory.with_room(lambda: self._driver.open_context(nbytes))
            return Device(self._driver, context, root)

    def synchronize(self) -> None:
        """Wait for all the work submitted here, and raise its fault if it had one."""
        with self._launcher.using("synchronize"):
            self._launcher.wait()

    def close(self) -> None:
        """Let go of the device, its contexts and its arrays. Closing twice is harmless."""
        launcher, family = self._launcher, self._launcher.family
        # A forked child must not stop a device that its parent is still using.
        if launcher.process != os.getpid():
            return
        with launcher.lock:
            while launcher.before_closing:
                launcher.before_closing.pop()()
            if launcher is family[0]:
                for each in family:
                    each.closed = True
                # Closing the first context would wait for its work. Closing the driver stops it.
                self._driver.close()
            elif not launcher.closed:
                launcher.closed = True
                family.remove(launcher)
                self._context.close()

    def __enter__(self) -> Self:
        self._launcher.check()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = ", closed" if self._launcher.closed else ""
        return f"<Device {self.uri}, {self.config.rows}x{self.config.cols}{state}>"

    def __reduce__(self) -> Any:
        raise TypeError("a Device cannot be pickled or copied; open one in each process")


def launcher_of(device: Device, *, usable: bool = True) -> Launcher:
    """A device's launcher, through which the other layers work. By default it must be open."""
    launcher = device._launcher  # noqa: SLF001, since users should not see it on the class
    if usable:
        launcher.check()
    return launcher
