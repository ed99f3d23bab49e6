"""The one seam between the driver and a device, simulated or real."""

import abc
from collections.abc import Sequence

from .tracing import Tracer


class Transport(abc.ABC):
    """Registers, device memory and the interrupt. The driver calls it from one thread at a time.

    Accesses take effect in the order made. Writes are posted: they may return before they land.
    """

    #: The resolved URI, such as "sim:verilator".
    uri: str
    #: The bus addresses of the device's memory. Both ends lie on a page.
    memory: range
    #: Whether the counters come from RTL. The model has no clock.
    measures_cycles: bool = True
    #: The ticks of `now` after which a device that makes no progress counts as dead.
    timeout: float
    #: What `now` counts, for messages.
    tick: str = "seconds"
    #: The path of an ELF file to load in place of the packaged firmware.
    firmware: str | None = None
    #: Whether there is a control core to load firmware into. The model emulates the protocol.
    has_core: bool = True
    #: The rate of the serial line that all data crosses, if there is one.
    baud: int | None = None
    #: Whether copies cross a link that is far slower than the device's own memory.
    remote: bool = False
    #: The clock that the cycles count, if there is a real one and it is known.
    clock_mhz: float | None = None

    @abc.abstractmethod
    def read(self, addresses: Sequence[int]) -> list[int]:
        """Read these 32-bit registers in order, in one round trip."""

    @abc.abstractmethod
    def write(self, address: int, values: Sequence[int]) -> None:
        """Write consecutive 32-bit registers."""

    @abc.abstractmethod
    def read_memory(self, address: int, into: memoryview) -> None:
        """Fill `into`, a contiguous view of bytes, from device memory."""

    @abc.abstractmethod
    def write_memory(self, address: int, data: bytes | memoryview) -> None:
        """Copy contiguous bytes to device memory."""

    @abc.abstractmethod
    def wait(self) -> None:
        """Let the device run until its interrupt is high, or for a moment at most.

        A moment is about a tenth of a second of the host's time, so that Ctrl-C is prompt. It may
        also return early: the caller reads the registers to learn what happened.
        """

    @abc.abstractmethod
    def now(self) -> float:
        """The device's time: cycles on a simulator, so that a busy host causes no timeout."""

    def remark(self, entry: int) -> str:
        """What the device can add to the fault in the ring entry at this address, in words."""
        return ""

    def trace(self) -> Tracer | None:
        """Start recording what happens inside the device, if it can be seen."""
        return None

    @abc.abstractmethod
    def close(self) -> None:
        """Let go of the device. Closing twice is harmless."""
