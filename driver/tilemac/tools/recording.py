"""A record of all that a device was given: memory writes, windows and submissions, in order.

It is saved as a ZIP archive. `recording.json` holds the format's version, the device and the steps;
`data.bin` holds the bytes of the writes, command buffers among them, one after another.
"""

import dataclasses
import json
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from tilemac_spec.config import Config
from tilemac_spec.mailbox import MAILBOX, RING_BYTES, Entry, Request, window_from_words

from ..runtime.device import Device, launcher_of
from ..runtime.opening import open_through
from ..saved.schema import RECORDS
from ..transport import Transport

VERSION = 1
#: Recording stops at this size, which bounds the host memory that a long test takes.
MAX_BYTES = 256 << 20
_STEP_BYTES = 256
#: The fields of Config that an old recording lacks. The last two change no old command, and with
#: them a preset's recording needs no simulator of its own.
_LATER_FIELDS = RECORDS["config"].added | {"transpose": True, "depthwise": True}

#: The integer fields of each kind of step. These names are stored.
STEPS = {
    "write": ("address", "length"),
    "read": ("address", "length", "crc32"),
    "window": ("context", "index", "first_page", "last_page", "readable", "writable"),
    "submit": ("context", "count", "commands", "bindings"),
}


@dataclass
class Recording:
    """What `Recorder` makes and `replay` runs."""

    uri: str
    memory: range
    config: Config = field(default_factory=Config)
    steps: list[dict[str, Any]] = field(default_factory=list)
    data: bytearray = field(default_factory=bytearray)
    #: False if later steps were left out.
    complete: bool = True

    def add(self, kind: str, *values: int, data: bytes | memoryview = b"") -> None:
        """Append a step, unless the recording is full."""
        self.complete &= len(self.data) + len(data) + len(self.steps) * _STEP_BYTES <= MAX_BYTES
        if self.complete:
            self.steps.append({"kind": kind, **dict(zip(STEPS[kind], values, strict=True))})
            self.data += data

    def save(self, path: Path) -> None:
        """Write the archive."""
        header = {
            "version": VERSION,
            "uri": self.uri,
            "config": dataclasses.asdict(self.config),
            "memory": [self.memory.start, self.memory.stop],
            "complete": self.complete,
            "steps": self.steps,
        }
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("recording.json", json.dumps(header, indent=1))
            archive.writestr("data.bin", self.data)

    @classmethod
    def load(cls, path: Path) -> "Recording":
        """Read an archive, or raise a ValueError that says what is wrong with it."""
        try:
            with zipfile.ZipFile(path) as archive:
                if max(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise ValueError("it is larger than any recording")
                header, data = json.loads(archive.read("recording.json")), archive.read("data.bin")
            if header["version"] != VERSION:
                raise ValueError(f"it has version {header['version']}, not {VERSION}")
            config = Config(**_LATER_FIELDS | header["config"])
            memory = range(*header["memory"])
            steps, complete = header["steps"], header["complete"]
            recording = cls(str(header["uri"]), memory, config, steps, bytearray(data), complete)
            recording._check()
        except KeyError as missing:
            raise ValueError(f"cannot replay {path}: it lacks a part ({missing.args[0]})") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, TypeError, ValueError) as error:
            raise ValueError(f"cannot replay {path}: {error}") from None
        return recording

    def _check(self) -> None:
        for number, step in enumerate(self.steps):
            values = [step[name] for name in STEPS[step["kind"]]]
            valid = all(isinstance(value, int) and 0 <= value < 1 << 32 for value in values)
            if valid and "address" in step:
                valid = self.memory.start <= step["address"] <= self.memory.stop - step["length"]
            if not valid:
                raise ValueError(f"step {number} is out of range: {step}")
        if sum(step["length"] for step in self.steps if step["kind"] == "write") != len(self.data):
            raise ValueError("data.bin does not match the writes")


class Recorder:
    """Opens a device through a transport that records what passes between it and the driver."""

    recording: Recording

    def __init__(self, uri: str | None, config: Config | str | None) -> None:
        self.device: Device = open_through(self._wrap, uri, config)
        self.recording.config = self.device.config

    def restart(self) -> None:
        """Forget the steps so far. What follows must not rely on device arrays made before."""
        self.device.synchronize()
        # Cached command buffers are not sent again, so a later recording would lack them.
        launcher_of(self.device).context.forget_commands()
        self.recording = Recording(self.recording.uri, self.recording.memory, self.device.config)

    def _wrap(self, transport: Transport) -> Transport:
        self._transport = transport
        self.recording = Recording(transport.uri, transport.memory)
        return cast(Transport, self)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write_memory(self, address: int, data: bytes | memoryview) -> None:
        """Record a write with its bytes, and pass it on."""
        self.recording.add("write", address, len(data), data=data)
        self._transport.write_memory(address, data)

    def read_memory(self, address: int, into: memoryview) -> None:
        """Pass a read on, and record a checksum of what it gave."""
        self._transport.read_memory(address, into)
        self.recording.add("read", address, len(into), zlib.crc32(into))

    def write(self, address: int, values: Sequence[int]) -> None:
        """Pass on a register write, and record it if it is a ring entry, which comes whole."""
        if isinstance(values, Entry):
            context = (address - MAILBOX["rings"].host) // RING_BYTES
            if values.is_job():
                # A replay waits for each job, so OVERLAP would mean nothing to it.
                self.recording.add("submit", context, values.commands, *values[1:3])
            elif values.request >= Request.WINDOW:
                window = window_from_words(values.first, values.second)
                self.recording.add("window", context, values.request - Request.WINDOW, *window)
        self._transport.write(address, values)
