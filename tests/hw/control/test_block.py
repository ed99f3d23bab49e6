"""The control block in Amaranth's simulator, for what the RTL devices' one clock cannot show."""

from amaranth import ClockDomain, Module
from amaranth.sim import Simulator

from tilemac_fw import build
from tilemac_fw.image import Image
from tilemac_hw.control.axi_lite import OKAY, SLVERR
from tilemac_hw.control.block import ControlBlock
from tilemac_spec.config import Config
from tilemac_spec.mailbox import MAILBOX, RING_BYTES, Entry, Request, window_words
from tilemac_spec.memory import Window
from tilemac_spec.registers import HOST, HOST_RAM_BASE, MAGIC_WORD, RAM_BYTES, Status

SESSION = HOST["session"].address


class Host:
    def __init__(self, ctx, block):
        self.ctx, self.block, self.port = ctx, block, block.s_axi

    async def until(self, condition, cycles=20):
        for _ in range(cycles):
            if self.ctx.get(condition):
                return
            await self.ctx.tick()
        raise AssertionError(f"{condition!r} was not set in {cycles} cycles")

    async def handshake(self, mine, theirs, *results):
        self.ctx.set(mine, 1)
        await self.until(theirs)
        values = [self.ctx.get(result) for result in results]
        await self.ctx.tick()
        self.ctx.set(mine, 0)
        return values

    async def write(self, address, *values, strobes=0b1111):
        port = self.port
        for n, value in enumerate(values):
            inputs = (port.awaddr, port.wdata, port.wstrb, port.wvalid)
            for signal, level in zip(inputs, (address + 4 * n, value, strobes, 1), strict=True):
                self.ctx.set(signal, level)
            await self.handshake(port.awvalid, port.awready & port.wready)
            self.ctx.set(port.wvalid, 0)
            [response] = await self.handshake(port.bready, port.bvalid, port.bresp)
        return response

    async def read(self, address):
        port = self.port
        self.ctx.set(port.araddr, address)
        await self.handshake(port.arvalid, port.arready)
        return tuple(await self.handshake(port.rready, port.rvalid, port.rdata, port.rresp))

    async def interrupt(self):
        await self.until(self.block.irq, 10_000)
        notices, _ = await self.read(HOST["notices"].address)
        await self.write(HOST["noticed"].address, notices)
        await self.until(~self.block.irq)


def simulate(bench, *, contexts=2, core_period=None):
    m = Module()
    m.domains.slow = ClockDomain()
    m.submodules.block = block = ControlBlock(
        Config(contexts=contexts), source_hash=0xABCD, core_domain="slow" if core_period else "sync"
    )
    simulator = Simulator(m)
    simulator.add_clock(1e-8)
    if core_period:
        simulator.add_clock(core_period, domain="slow")

    async def run(ctx):
        await bench(Host(ctx, block))

    simulator.add_testbench(run)
    simulator.run()


def test_the_register_port():
    async def bench(host):
        assert await host.read(HOST["magic"].address) == (MAGIC_WORD, OKAY)
        assert await host.read(HOST["source_hash"].address) == (0xABCD, OKAY)
        assert await host.read(SESSION) == (0, OKAY)
        for address in (SESSION, HOST_RAM_BASE, HOST_RAM_BASE + RAM_BYTES - 4):
            assert await host.write(address, 0x1122_3344) == OKAY
            assert await host.write(address, 0xAABB_CCDD, strobes=0b0101) == OKAY
            assert await host.write(address, 0, strobes=0) == OKAY
            assert await host.read(address) == (0x11BB_33DD, OKAY)

        absent = (0xFC, HOST["doorbell"].of(1), 0x1000 + SESSION, HOST_RAM_BASE + RAM_BYTES, 0xFFFC)
        for address in absent:
            assert await host.write(address, 0) == SLVERR
            assert await host.read(address) == (0, SLVERR)
        assert await host.write(HOST["magic"].address, 0) == SLVERR
        assert await host.read(SESSION) == await host.read(HOST_RAM_BASE) == (0x11BB_33DD, OKAY)

    simulate(bench, contexts=1)


def test_the_firmware_runs_on_a_clock_of_its_own():
    window, last = Window(3, 5, readable=True, writable=False), 7

    async def bench(host):
        ctx, engine = host.ctx, host.block.engine
        await host.write(HOST_RAM_BASE, *Image(build.firmware()).words)
        await host.write(MAILBOX["watchdog"].host, 10_000)
        await host.write(HOST["core_run"].address, 1)
        await host.interrupt()
        # The second start finds the core asleep in a read, which the crossing still holds.
        await ctx.tick().repeat(500)
        await host.write(HOST["core_run"].address, 0)
        await host.write(HOST["doorbell"].of(last), 0xFF0)
        await ctx.tick().repeat(20)
        await host.write(HOST["core_run"].address, 1)
        await host.interrupt()
        assert await host.read(HOST["status"].address) == (Status.READY | Status.ASSISTED, OKAY)

        ring = MAILBOX["rings"].host + last * RING_BYTES
        await host.write(ring + 0xF0, *Entry(Request.WINDOW + 1, *window_words(window)))
        await host.write(ring, *Entry(9, 0x3040, 0x3080))
        await host.write(HOST["doorbell"].of(last), 0x010)
        await host.interrupt()
        await host.until(engine.job.valid, 2000)
        [job] = await host.handshake(engine.job.ready, engine.job.valid, engine.job.payload)
        assert (job.count, job.commands, job.bindings) == (9, 0x3040, 0x3080)
        assert [ctx.get(engine.windows[1][name]) for name in Window._fields] == list(window)
        assert await host.read(HOST["fence"].of(last)) == (0, OKAY)
        ctx.set(engine.done, 1)
        await ctx.tick()
        ctx.set(engine.done, 0)
        await host.interrupt()
        assert await host.read(HOST["fence"].of(last)) == (0x010, OKAY)

    simulate(bench, contexts=8, core_period=1.37e-8)
