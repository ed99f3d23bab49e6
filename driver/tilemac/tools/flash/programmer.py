"""Running openFPGALoader, and turning its failures into what to do about them."""

import re
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilemac_build import BuildError, process, progress

from ...errors import DeviceNotFound, ToolchainError
from ...transport.serial import line
from .ports import ADAPTERS, adapters, one_of_several

if TYPE_CHECKING:
    from tilemac_hw.boards import Board

#: Flash is written slowly through an adapter that has to toggle JTAG's pins one by one.
_SECONDS = 900
_INSTALL = {
    "darwin": "`brew install openfpgaloader`",
    "win32": "`pacman -S mingw-w64-ucrt-x86_64-openFPGALoader` in MSYS2",
}
_INSTALL_ON_LINUX = "`sudo apt install openfpgaloader` or `sudo pacman -S openfpgaloader`"


def find_programmer(board: "Board") -> str:
    """The path of openFPGALoader, if there is one and the board has a name for it."""
    if not board.programmer:
        raise ValueError(
            f"{board.name} sets no `programmer`; give it the board's name from "
            "`openFPGALoader --list-boards`"
        )
    if path := shutil.which("openFPGALoader"):
        return path
    raise ToolchainError(
        "openFPGALoader is not on PATH. Install it with "
        f"{_INSTALL.get(sys.platform, _INSTALL_ON_LINUX)}."
    )


def program(board: "Board", bitstream: Path, *, port: str | None, persistent: bool) -> None:
    """Load the FPGA's SRAM, which lasts until the power goes, or else the board's flash."""
    target = "--write-flash" if persistent else "--write-sram"
    command = [find_programmer(board), "--board", board.programmer, target]
    if chosen := one_of_several(board, port):
        # Clones share one serial number, but only on Linux can a port's name stand for it.
        on_linux = sys.platform == "linux"
        command += ["--device", chosen.device] if on_linux else [_by_serial(chosen)]
    command.append(str(bitstream.absolute()))
    try:
        with progress.task(f"Loading {board.name}"):
            said = process.run(command, what="openFPGALoader", timeout=_SECONDS)
    except BuildError as error:
        raise _explain(str(error), board) from None
    # It exits with 0 though a Gowin's load has failed.
    if re.search(r"FAIL\b(\x1b\[\d*m)?\s*$", said, re.M):
        raise _explain(f"openFPGALoader could not load the bitstream:\n{said.strip()}", board)


def _by_serial(port: Any) -> str:
    if adapters([p for p in line.usb_ports() if p.serial_number == port.serial_number]) > 1:
        raise DeviceNotFound(
            f"{port.device} has the serial number of another adapter, so openFPGALoader cannot "
            "tell them apart. Unplug the other."
        )
    return f"--usb-serial-num={port.serial_number}"


def _explain(said: str, board: "Board") -> Exception:
    if "usb_open() failed" in said:
        return DeviceNotFound(f"{said}\n{_access_advice(board)}")
    if "device not found" in said:
        return DeviceNotFound(
            f"{said}\nNo {board.name} is plugged in. Use the socket of its USB programmer, and a "
            "cable that carries data; `tilemac boards` should then list a port."
        )
    if "unable to claim" in said:
        return DeviceNotFound(f"{said}\nAnother program has the board's adapter. Close it.")
    if "cannot find board" in said:
        return ToolchainError(
            f"{said}\nThis openFPGALoader does not know {board.programmer!r}. Install a newer one, "
            "or take the name from `openFPGALoader --list-boards`."
        )
    if "idcode" in said and "mismatch" in said:
        return DeviceNotFound(
            f"{said}\nThe bitstream is for another FPGA than the one on this board. A board is "
            "often sold with several sizes: check the marking on the chip."
        )
    if "JTAG init failed" in said or "no device found" in said.lower():
        docked = board.programmer == "tangprimer20k"
        switches = "that switch 1 of the dock's DIP switches is down" if docked else "its switches"
        return DeviceNotFound(
            f"{said}\nThe adapter finds no FPGA. Check the board's power, and {switches}."
        )
    return ToolchainError(said)


def _access_advice(board: "Board") -> str:
    if sys.platform == "win32":
        advice = "The board's JTAG interface needs the WinUSB driver. Install it with Zadig."
        if board.programmer == "ulx3s":
            advice += (
                " That takes this board's COM port away: load with --persistent, then uninstall "
                "the driver in Device Manager and plug the board in again."
            )
        return advice
    vendor, product = "VENDOR", "PRODUCT"
    if board.programmer in ADAPTERS:
        vendor, product = (f"{number:04x}" for number in ADAPTERS[board.programmer])
    rule = f'ATTRS{{idVendor}}=="{vendor}", ATTRS{{idProduct}}=="{product}", '
    rule += 'MODE="0660", GROUP="plugdev", TAG+="uaccess"'
    numbers = "" if board.programmer in ADAPTERS else " with the two numbers that `lsusb` shows,"
    return (
        f"You may not open the board's USB adapter. Run these,{numbers} then plug it in again:\n"
        f"  echo '{rule}' | sudo tee -a /etc/udev/rules.d/70-tilemac.rules\n"
        "  sudo udevadm control --reload-rules"
    )
