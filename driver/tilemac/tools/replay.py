"""Running a recording again: at the same addresses, one submission at a time."""

import dataclasses
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tilemac_build import progress
from tilemac_spec.mailbox import Entry
from tilemac_spec.memory import Window

from ..driver import Driver
from ..errors import DeviceFault, DeviceTimeout
from ..runtime.device import Device, launcher_of
from ..runtime.opening import open as open_device
from ..transport import Uri
from .config_text import load_units
from .recording import STEPS, Recording


@dataclass
class Outcome:
    """The result of a replay. Its fields are the keys of `tilemac replay --json`."""

    uri: str
    #: False if the recording stops short of the original run.
    complete: bool
    #: For each submission: its context, its commands, its cycles (None on `model`), its fault.
    submissions: list[dict[str, Any]] = field(default_factory=list)
    reads: int = 0
    #: The reads that gave other bytes than in the original run.
    differences: list[dict[str, int]] = field(default_factory=list)


def replay(recording: Recording, uri: str | None = None, vcd: Path | None = None) -> Outcome:
    """Run the steps on the recorded device, or on the one at `uri`."""
    with open_device(target(recording, uri, vcd), config=recording.config) as device:
        return play(recording, device)


def play(recording: Recording, device: Device) -> Outcome:
    """Run the steps on a device that has done nothing yet."""
    memory, needed = launcher_of(device).driver.transport.memory, recording.memory
    if needed.start < memory.start or needed.stop > memory.stop:
        raise ValueError(
            f"the recording used addresses {needed.start:#x} to {needed.stop:#x}, but "
            f"{device.uri} has {memory.start:#x} to {memory.stop:#x}"
        )
    if device.config.units[: len(recording.config.units)] != recording.config.units:
        names = ", ".join(unit.name for unit in recording.config.units)
        raise ValueError(
            f"the recording needs the same versions of the custom units {names}, in that order"
        )
    player = _Player(launcher_of(device).driver, recording)
    with progress.task("Replaying", total=len(recording.steps)) as task:
        for step in recording.steps:
            getattr(player, step["kind"])(*(step[name] for name in STEPS[step["kind"]]))
            task.advance()
    return player.outcome


def provide_units(recording: Recording, targets: Sequence[str] | None) -> None:
    """Compile what `--unit` names. A recording only describes its units, and holds no code."""
    for given in load_units(targets):
        if given not in recording.config.units:
            raise ValueError(f"the recording was not made with this version of {given.name}")


def target(recording: Recording, uri: str | None, vcd: Path | None = None) -> str:
    """The URI to replay on: `uri` or else the recorded one, with a waveform if one is wanted."""
    chosen = Uri.parse(uri or recording.uri)
    options = dict(chosen.options)
    if uri is None:
        # A file must not choose what is written to: neither a waveform's path nor a port.
        options.pop("vcd", None)
        options.pop("cycles", None)
        if chosen.scheme not in ("sim", "model"):
            raise ValueError(
                f"the recording was made on {recording.uri}; name a device to replay it on"
            )
    if vcd is not None:
        if chosen.scheme != "sim":
            raise ValueError(f"{chosen} has no signals to trace; replay on 'sim' for a waveform")
        options["vcd"] = str(vcd)
    return str(dataclasses.replace(chosen, options=options))


class _Player:
    """A method for each kind of step. Every submission runs in context 0, under its own windows."""

    def __init__(self, driver: Driver, recording: Recording) -> None:
        self._driver = driver
        self._data = memoryview(recording.data)
        self._first_windows = driver.context.windows.copy()
        self._windows: dict[tuple[int, int], Window] = {}
        self.outcome = Outcome(driver.transport.uri, recording.complete)

    def write(self, address: int, length: int) -> None:
        self._driver.transport.write_memory(address, self._data[:length])
        self._data = self._data[length:]

    def read(self, address: int, length: int, crc32: int) -> None:
        found = bytearray(length)
        self._driver.transport.read_memory(address, memoryview(found))
        self.outcome.reads += 1
        if zlib.crc32(found) != crc32:
            after = len(self.outcome.submissions)
            self.outcome.differences.append({"after": after, "address": address, "length": length})

    def window(self, context: int, index: int, *window: Any) -> None:
        self._windows[context, index] = Window(*window)

    def submit(self, context: int, count: int, commands: int, bindings: int) -> None:
        first = self._driver.context
        for index, default in enumerate(self._first_windows):
            if (window := self._windows.get((context, index), default)) != first.windows[index]:
                first.set_window(index, window).wait()
        before, fault = self._driver.counters().get("cycles"), None
        try:
            first.request(Entry(count, commands, bindings)).wait()
        except (DeviceFault, DeviceTimeout) as error:
            fault = str(error)
        cycles = None if before is None else self._driver.counters()["cycles"] - before
        self.outcome.submissions.append(
            {"context": context, "commands": count, "cycles": cycles, "fault": fault}
        )
