"""A serial port as bytes in and bytes out, with each way that it can fail put into words."""

import contextlib
import errno
import sys
import time
from pathlib import Path

import serial
from serial.tools import list_ports

from tilemac.errors import DeviceNotFound, DeviceTimeout
from tilemac_spec.link import BITS_PER_BYTE, BURST_BYTES, WAIT_BITS

from ..link.line import TICK_SECONDS, Line

#: A write may wait this long, and for as long as the system's buffer of this size takes to drain.
_WRITE_SECONDS, _BUFFERED_BYTES = 4, 4096


class SerialLine(Line):
    """One open port, which no other tilemac process can open meanwhile."""

    baud: int

    def __init__(self, name: str, baud: int) -> None:
        self.name, self.baud = name, baud
        patience = _WRITE_SECONDS + _BUFFERED_BYTES * BITS_PER_BYTE / baud
        try:
            self._port = serial.Serial(
                name, baud, timeout=TICK_SECONDS, write_timeout=patience, exclusive=True
            )
        except Exception as error:  # Each system has its own, and termios.error is no OSError.
            raise DeviceNotFound(_why_not(name, baud, error)) from None
        # An FTDI chip holds a short reply back for 16 ms, or for 1 ms if Linux is asked.
        with contextlib.suppress(AttributeError, NotImplementedError, ValueError):
            self._port.set_low_latency_mode(True)

    @property
    def longest_pause(self) -> float:
        """A whole request arrives, and then the board WAITs."""
        return (WAIT_BITS + 2 * BURST_BYTES * BITS_PER_BYTE) / self.baud

    def send(self, data: bytes) -> None:
        try:
            self._port.write(data)
        except serial.SerialTimeoutException:
            raise DeviceTimeout(
                f"{self.name} has stopped taking bytes. Unplug the board and plug it in again."
            ) from None
        except OSError as error:
            raise self._vanished(error) from None

    def receive(self) -> tuple[bytes, float]:
        start = time.monotonic()
        try:
            data = self._port.read(self._port.in_waiting or 1)
        except OSError as error:
            raise self._vanished(error) from None
        return data, min(time.monotonic() - start, 2 * TICK_SECONDS)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._port.close()

    def too_noisy(self) -> str:
        return (
            f"is behind a line too noisy to use at {self.baud} baud. Try another cable, or build "
            "the board for a lower rate."
        )

    def no_board(self, heard: bytes, seconds: float) -> str:
        if heard:
            return (
                f"does not answer like a tilemac at {self.baud} baud: it sent {heard[:24]!r}. It "
                "is another device, or the baud rate is wrong (set it with ?baud=), or the line is "
                "very noisy."
            )
        return (
            f"has been silent for {seconds:g} seconds at {self.baud} baud. Check the port, the "
            "baud rate and the power. A board forgets its bitstream when switched off: "
            "`tilemac flash` loads it."
        )

    def _vanished(self, error: OSError) -> DeviceNotFound:
        return DeviceNotFound(
            f"the port {self.name} has vanished, so the board was unplugged, switched off or "
            f"reprogrammed, and its device arrays are lost. Open it again. ({error})"
        )


def usb_ports() -> list:
    """pyserial's description of each USB serial port, in order of name."""
    return sorted(port for port in list_ports.comports() if port.vid is not None)


def describe_ports() -> str:
    """A sentence on the ports that a board could be behind."""
    names = ", ".join(port.device for port in usb_ports())
    return f"The USB serial ports are {names}." if names else "No USB serial port is plugged in."


def _why_not(name: str, baud: int, error: Exception) -> str:
    # On Windows pyserial keeps only the text of the system's error, and a port in use is denied.
    number, text = getattr(error, "errno", None), str(error)
    if number in (errno.ENOENT, errno.ENODEV, errno.ENXIO) or "FileNotFoundError" in text:
        return f"there is no port {name}. {describe_ports()}"
    if number in (errno.EAGAIN, errno.EBUSY) or "PermissionError" in text:
        return f"{name} is in use. Close the device, or the program, that has it open."
    if number in (errno.EACCES, errno.EPERM) and sys.platform != "win32":
        group = "dialout"
        with contextlib.suppress(KeyError, OSError):
            group = Path(name).group()
        return (
            f"you may not open {name}. Run `sudo usermod -aG {group} $USER`, then log out and in."
            if group != "root"
            else f"only root may open {name}. Run `sudo chown $USER {name}`, or add a udev rule."
        )
    if isinstance(error, ValueError | NotImplementedError):
        return f"{name} cannot run at {baud} baud ({text}). Build the board for another rate."
    return f"{name} cannot be opened as a serial port ({text}). {describe_ports()}"
