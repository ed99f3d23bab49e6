"""The exported Verilog under the real runtime, driver and firmware, with every channel stalled."""

import cocotb
import numpy as np
import pytest
from cocotb.task import bridge

import tilemac as tm
from tests.benches.designs import TINY
from tilemac_sim.cocotb.bench import Bench
from tilemac_spec.commands import Store
from tilemac_spec.encoding import encode
from tilemac_spec.faults import Cause

MEMORY_BYTES, GUARD = 1 << 18, 0xA5


@cocotb.test
async def a_matmul_is_exact_before_and_after_a_fault(dut):
    bench = Bench(dut, stall=0.2, memory_bytes=MEMORY_BYTES)
    bench.memory.array[:] = GUARD
    await bench.reset()
    rng = np.random.default_rng(bench.rng.getrandbits(64))

    def multiply(device, m, k, n):
        a, b = rng.integers(-128, 128, (m, k), np.int8), rng.integers(0, 256, (k, n), np.uint8)
        bias = rng.integers(-(10**6), 10**6, n, np.int32)
        np.testing.assert_array_equal(device.matmul(a, b, bias=bias), a.astype(int) @ b + bias)

    def stray(context):
        """Three rows, of which the first lands at an odd address and the second in no window."""
        buffer, found = context.allocate(64), bytearray(64)
        buffer.write(bytes([GUARD] * 64))
        rows = Store(slot=0, offset=3, accumulator=0, columns=5, rows=3, row_stride=MEMORY_BYTES)
        with pytest.raises(tm.DeviceFault) as fault:
            context.submit(context.load(encode([rows])), [buffer]).wait()
        assert fault.value.cause is Cause.WRITE_OUTSIDE_WINDOW
        assert fault.value.address == buffer.address + 3 + MEMORY_BYTES
        buffer.read(found)
        assert set(found[:3] + found[23:]) == {GUARD}

    @bridge
    def host():
        with tm.open("cocotb") as device:
            assert device.config == TINY
            multiply(device, 9, 13, 6)
            stray(device._driver.context)
            multiply(device, 1, 5, 3)

    await host()
    assert (bench.memory.array[MEMORY_BYTES // 2 :] == GUARD).all()
