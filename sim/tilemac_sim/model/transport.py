"""The `model` device: the host's registers, in front of an emulated firmware and engine."""

from collections.abc import Sequence

from tilemac.transport.base import Transport
from tilemac_spec.config import Config
from tilemac_spec.registers import (
    HOST,
    HOST_RAM_BASE,
    INTERFACE_VERSION,
    MAGIC_WORD,
    RAM_BYTES,
    Access,
    Status,
    config_values,
)

from .engine import Engine
from .firmware import EmulatedFirmware
from .memory import Memory

_RUN, _NOTICES = HOST["core_run"].address, HOST["notices"].address


class ModelTransport(Transport):
    """A job runs only when the host waits or polls for one.

    That is as late as any real device could run it, so a host that touches a buffer too early gets
    a wrong result here too.
    """

    measures_cycles = False
    has_core = False
    timeout = 100
    tick = "polls"

    def __init__(self, config: Config, memory_bytes: int, uri: str = "model") -> None:
        self.uri, self.memory = uri, range(memory_bytes)
        self._config = config
        self._memory = Memory(memory_bytes)
        self.engine = Engine(config, self._memory)
        self._polls = 0
        ram = range(HOST_RAM_BASE, HOST_RAM_BASE + RAM_BYTES, 4)
        self._words = dict.fromkeys(ram, 0)
        #: The bits that a write can set, at each address that takes one.
        self._masks = dict.fromkeys(ram, 0xFFFF_FFFF)
        for register in HOST:
            for context in range(config.contexts if register.per_context else 1):
                self._words[register.of(context)] = 0
                if register.access is Access.STORED:
                    self._masks[register.of(context)] = (1 << register.width) - 1
        constants = config_values(config)
        constants |= {"magic": MAGIC_WORD, "version": INTERFACE_VERSION}
        self._words.update({HOST[name].address: value for name, value in constants.items()})
        self._firmware = EmulatedFirmware(config, self.engine, self._words)
        self._hold()

    def read(self, addresses: Sequence[int]) -> list[int]:
        if _NOTICES in addresses:
            self._step()
        for name, value in self._firmware.counters.items():
            high, low = HOST[f"{name}_high"], HOST[f"{name}_low"]
            self._words[high.address] = (value >> 32) % (1 << high.width)
            self._words[low.address] = value % (1 << low.width)
        try:
            return [self._words[address] for address in addresses]
        except KeyError as error:
            raise ValueError(f"there is no register at {error.args[0]:#x}") from None

    def write(self, address: int, values: Sequence[int]) -> None:
        for at, value in zip(range(address, address + 4 * len(values), 4), values, strict=True):
            if at not in self._masks:
                raise ValueError(f"there is no register to write at {at:#x}")
            was_running = self._words[_RUN]
            self._words[at] = int(value) & self._masks[at]
            if not self._words[_RUN]:
                self._hold()
            elif not was_running:
                self._firmware.start()

    def read_memory(self, address: int, into: memoryview) -> None:
        self._memory.read_into(address, into)

    def write_memory(self, address: int, data: bytes | memoryview) -> None:
        self._memory.write(address, data)

    def wait(self) -> None:
        self._polls += 1

    def now(self) -> float:
        return self._polls

    def remark(self, entry: int) -> str:
        return self._firmware.remarks.get(entry, "")

    def close(self) -> None:
        # Device arrays can outlive their device, and should not keep its memory alive.
        for name in ("_memory", "engine", "_firmware"):
            vars(self).pop(name, None)

    def _step(self) -> None:
        if self._words[_RUN]:
            self._firmware.serve()

    def _hold(self) -> None:
        self._words[HOST["status"].address] = Status.QUIET.value
        for context in range(self._config.contexts):
            for name in ("head", "fence"):
                self._words[HOST[name].of(context)] = self._words[HOST["doorbell"].of(context)]
