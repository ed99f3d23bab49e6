"""Work that is not waited for, and marks in it."""

from typing import Self

from numpy.typing import ArrayLike

from ..driver import Fence
from .array import DeviceArray
from .launch import Launcher
from .matmul.product import multiply


class Event:
    """A point in a stream, which the device stamps with its clock as it passes."""

    def __init__(self, launcher: Launcher, fence: Fence) -> None:
        self._launcher, self._fence = launcher, fence

    def done(self) -> bool:
        """Whether the work before this point has ended. It does not wait."""
        with self._launcher.using():
            return self._fence.done()

    def wait(self) -> None:
        """Wait for the work before this point, and raise its fault if it had one."""
        with self._launcher.using():
            self._launcher.wait(self._fence)

    @property
    def timestamp(self) -> int | None:
        """The device's clock at this point, in cycles. It waits. None on `model`."""
        self.wait()
        return self._fence.clock


class Stream:
    """Products that run in order while the host goes on. Leaving its `with` block waits for them.

    A context has one ring, so its streams share one order; separate contexts take turns.
    """

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher

    def matmul(
        self,
        a: ArrayLike,
        b: ArrayLike,
        *,
        bias: ArrayLike | None = None,
        precision: str | None = None,
    ) -> DeviceArray:
        """Start a @ b (+ bias). The operands are copied before this returns.

        Only an int32 product that fits the device is left running. The host has a part in any
        other, which is therefore finished on return.
        """
        return DeviceArray(self._launcher, multiply(self._launcher, a, b, bias, precision))

    def record(self) -> Event:
        """An event after all the work so far."""
        with self._launcher.using():
            return Event(self._launcher, self._launcher.context.timestamp())

    def synchronize(self) -> None:
        """Wait for all the work so far, and raise its fault if it had one."""
        self._launcher.device.synchronize()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if error_type is None:
            self.synchronize()
