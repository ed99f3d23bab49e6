"""The control core as the host sees it: loading its firmware, and saying why it died."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tilemac.errors import DeviceFault, DeviceTimeout, FirmwareMismatch, ToolchainError
from tilemac.transport.base import Transport
from tilemac_build import BuildError
from tilemac_spec.faults import Cause
from tilemac_spec.mailbox import FIRMWARE_VERSION, LOG_RECORDS, LOG_TEXT, MAILBOX, Log, Record
from tilemac_spec.registers import HOST, HOST_RAM_BASE, STOPPED, Status

from .timeout import Timeout

if TYPE_CHECKING:
    from tilemac_fw.image import Image

#: RISC-V's values of `mcause`.
_TRAPS = {
    0: "a jump to a misaligned address",
    2: "an illegal instruction",
    3: "a breakpoint",
    4: "a misaligned load",
    6: "a misaligned store",
    11: "an environment call",
}


class Core:
    """Starts and stops the core. `read` reads registers, and raises if the device has gone."""

    def __init__(
        self, transport: Transport, read: Callable[[Sequence[int]], list[int]], watchdog: int
    ) -> None:
        self._transport, self._read, self._watchdog = transport, read, watchdog
        self.image = _load_image(transport.firmware) if transport.has_core else None
        #: Whether jobs may have OVERLAP, which both the gateware and the firmware must know of.
        self.overlaps = True

    def hold(self) -> None:
        """Put the core in reset, which also stops any job."""
        self._transport.write(HOST["core_run"].address, [0])

    def stop(self) -> None:
        """Hold the core, and wait until a stopped job can write no more."""
        self.hold()
        if not self._await(Status.QUIET):
            raise DeviceTimeout(
                f"the memory of {self._transport.uri} has left a burst unanswered for "
                f"{self.time_allowed()}. Reset the device."
            )

    def start(self) -> None:
        """Load the firmware into the held core, release it, and wait until it is ready."""
        write = self._transport.write
        if self.image:
            write(HOST_RAM_BASE, self.image.words)
            write(HOST["code_limit"].address, [self.image.code_limit])
        write(MAILBOX["firmware_version"].host, [0])
        write(MAILBOX["watchdog"].host, [self._watchdog])
        write(HOST["core_run"].address, [1])
        status = self._await(Status.READY | STOPPED)
        if not status:
            raise DeviceTimeout(
                f"the firmware was not ready after {self.time_allowed()}. "
                f"It was last at {self.whereabouts()}."
            )
        if status & STOPPED:
            raise self.failure()
        self.overlaps &= bool(status & Status.ASSISTED)
        [version] = self._read([MAILBOX["firmware_version"].host])
        if version != FIRMWARE_VERSION:
            raise FirmwareMismatch(
                f"the firmware is of version {version}, and this driver needs {FIRMWARE_VERSION}. "
                "Rebuild it against this version's header."
            )

    def time_allowed(self) -> str:
        """How long a device may make no progress, in words."""
        return f"{self._transport.timeout:,.10g} {self._transport.tick}"

    def whereabouts(self) -> str:
        """The last instruction that the core fetched, with its line of C."""
        return self._locate(*self._read([HOST["core_fetch"].address]))

    def failure(self) -> DeviceFault:
        """Why the core has stopped."""
        registers = [HOST[name].address for name in ("status", "core_fetch", "core_bad_address")]
        record = [MAILBOX["trap_cause"].host, MAILBOX["trap_address"].host]
        status, at, target, trap, trap_at = self._read(registers + record)
        if status & Status.TRAPPED:
            what, at = f"trapped on {_TRAPS.get(trap, f'cause {trap:#x}')}", trap_at
        elif status & Status.BAD_FETCH:
            what = f"jumped to {target:#x}, outside its RAM,"
        elif self.image and self.image.is_below_stack(target):
            what = "overflowed its stack"
            if not self.image.uses_stack_pointer(at):
                what += f", or followed a wild pointer, to {target:#x}"
        elif status & Status.BAD_WRITE:
            what = f"wrote to {target:#x}, where it may not,"
        else:
            what = f"read from {target:#x}, where there is nothing,"
        return DeviceFault(
            f"the firmware {what} at {self._locate(at)} ({Cause.FIRMWARE_TRAP.name}).",
            cause=Cause.FIRMWARE_TRAP,
            address=at,
        )

    def log(self) -> list[str]:
        """The firmware's latest records as text, oldest first. They outlast a driver."""
        [count] = self._read([MAILBOX["log_count"].host])
        size, lines = len(Record._fields), []
        starts = [n % LOG_RECORDS * size for n in range(max(0, count - LOG_RECORDS), count)]
        words = self._read([MAILBOX["log"].host + 4 * (s + n) for s in starts for n in range(size)])
        for start in range(0, len(words), size):
            record = Record(*words[start : start + size])
            when = f"cycle {record.clock}: " if self._transport.measures_cycles else ""
            lines.append(when + _text(record))
        return lines

    def _await(self, wanted: Status) -> int:
        """The status once it has any of these bits, or 0 if it never does."""
        with Timeout(self._transport, "Starting the firmware") as timeout:
            while True:
                notices, status = self._read([HOST["notices"].address, HOST["status"].address])
                self._transport.write(HOST["noticed"].address, [notices])
                if status & wanted:
                    return status
                if timeout.expired():
                    return 0
                self._transport.wait()

    def _locate(self, address: int) -> str:
        return self.image.locate(address) if self.image else f"{address:#x}"


def _text(record: Record) -> str:
    if record.kind not in LOG_TEXT:
        return f"record {record.kind}: {record.first:#x}, {record.second:#x}"
    text = LOG_TEXT[Log(record.kind)].format(record.first, record.second)
    if record.kind == Log.FAULT and record.second in list(Cause):
        text += f" ({Cause(record.second).name})"
    return text


def _load_image(path: str | None) -> "Image":
    # Imported here, so that the model needs neither a compiler nor a reader of ELF files.
    from tilemac_fw import build
    from tilemac_fw.image import Image

    try:
        return Image(Path(path).expanduser() if path else build.firmware())
    except BuildError as error:
        raise ToolchainError(str(error)) from None
