"""What the benches of the memory port's two halves share."""

from tests.benches import block
from tests.benches.designs import CONFIG
from tilemac_hw.engine.ports import request_layout
from tilemac_spec.faults import Fault
from tilemac_spec.memory import PAGE_BYTES, Window

#: Pages 2 to 8 allow everything, and page 8 is past the end of the memory.
OPEN = Window(2, 8, readable=True, writable=True)


class PortBench(block.BlockBench):
    """Page 1 has a window too, with only the right that this half of the port does not need."""

    def __init__(self, dut, stall, *, writes):
        super().__init__(dut, stall)
        self.requests = self.source("request")
        self.bytes = 0
        dut.halt.value = 0
        dut.windows.value = block.pack_windows([Window(1, 1, writes, not writes), OPEN])
        self.on_each_cycle(self._count)

    def _count(self):
        self.bytes += int(self.dut.bytes.value)

    def random_burst(self):
        first = self.rng.randrange(OPEN.first_page * PAGE_BYTES, (OPEN.last_page + 1) * PAGE_BYTES)
        room = block.BLOCK_BYTES - first % block.BLOCK_BYTES
        return first, self.rng.choice((1, room, self.rng.randint(1, room)))

    def request(self, first, size, *, index=0, fetch=0):
        last_byte = (first + size - 1) % block.BLOCK_BYTES
        burst = {"address": first, "last_byte": last_byte, "index": index}
        self.requests.put(block.pack(request_layout(CONFIG), burst=burst, fetch=fetch))

    async def check_refusal(self, address, cause):
        """A burst at `address` faults, and neither it nor the good one behind it is granted."""
        self.request(address, 1, index=77)
        self.request(*self.random_burst())
        assert await self.first_fault() == Fault(cause, 77, address)
        for _ in range(20):
            await self.until(lambda: True)
            assert self.dut.quiet.value and not self.bytes


#: Just below the open window, where the other right alone is given; just above; and in no window.
REFUSED = [2 * PAGE_BYTES - 1, 9 * PAGE_BYTES, 0, 2**31 + 2 * PAGE_BYTES]
