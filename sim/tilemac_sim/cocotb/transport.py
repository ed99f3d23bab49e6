"""The driver's transport, over the bus models of a cocotb bench."""

import struct
from collections.abc import Coroutine, Sequence
from typing import Any

from cocotb.task import resume
from cocotb.triggers import First, RisingEdge, SimTimeoutError, Timer, with_timeout
from cocotbext.axi import AxiResp

from tilemac.errors import DeviceFault, DeviceTimeout
from tilemac.transport.base import Transport

from .bench import PERIOD_NS, Bench

#: cocotb simulates a few thousand cycles a second.
_MOMENT_CYCLES = 500
#: The register port answers in under ten cycles, so this leaves room for any stall.
_ACCESS_CYCLES = 10_000


class CocotbTransport(Transport):
    """The driver blocks and cocotb does not, so use this inside `cocotb.task.bridge`."""

    uri = "cocotb"
    tick = "cycles"
    timeout = 300_000

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self.memory = range(bench.memory.size)

    def read(self, addresses: Sequence[int]) -> list[int]:
        return resume(self._read)(addresses)

    def write(self, address: int, values: Sequence[int]) -> None:
        resume(self._write)(address, values)

    def read_memory(self, address: int, into: memoryview) -> None:
        self._bench.memory.read_into(address, into)

    def write_memory(self, address: int, data: bytes | memoryview) -> None:
        self._bench.memory.write(address, data)

    def wait(self) -> None:
        resume(self._wait)()

    def now(self) -> int:
        return self._bench.cycle

    def close(self) -> None:
        """Do nothing: the bench owns the simulation."""

    async def _read(self, addresses: Sequence[int]) -> list[int]:
        answers = [await _answer(self._bench.registers.read(a, 4), a) for a in addresses]
        return [int.from_bytes(answer.data, "little") for answer in answers]

    async def _write(self, address: int, values: Sequence[int]) -> None:
        data = struct.pack(f"<{len(values)}I", *values)
        await _answer(self._bench.registers.write(address, data), address, words=len(values))

    async def _wait(self) -> None:
        irq = self._bench.dut.irq
        if not irq.value:
            await First(RisingEdge(irq), Timer(_MOMENT_CYCLES * PERIOD_NS, "ns"))


async def _answer(access: Coroutine[Any, Any, Any], address: int, words: int = 1) -> Any:
    try:
        answer = await with_timeout(access, words * _ACCESS_CYCLES * PERIOD_NS, "ns")
    except SimTimeoutError:
        raise DeviceTimeout(f"the register port did not answer an access to {address:#x}") from None
    if answer.resp != AxiResp.OKAY:
        raise DeviceFault(f"the register port answered an access to {address:#x} with an error")
    return answer
