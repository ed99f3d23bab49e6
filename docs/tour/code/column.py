"""One column of the array alone, in Amaranth's own simulator: two dot products of four terms."""

from amaranth.sim import Simulator

from tilemac_hw.engine.matrix.array import Column

WEIGHTS = [1, 10, 100, -1]
VECTORS = [[1, 2, 3, 4], [5, 0, 0, 7]]

column = Column(rows=4)


async def bench(ctx):
    ctx.set(column.west.shift, 1)
    for weight in WEIGHTS:
        ctx.set(column.weight, weight)
        await ctx.tick()
    ctx.set(column.west.shift, 0)

    for cycle in range(len(VECTORS) + column.latency):
        vector = VECTORS[cycle] if cycle < len(VECTORS) else [0, 0, 0, 0]
        ctx.set(column.west.swap, cycle == 0)
        ctx.set(column.west.activations, vector)
        print(f"cycle {cycle}: west {vector}, sum {ctx.get(column.sum)}")
        await ctx.tick()


simulator = Simulator(column)
simulator.add_clock(1e-8)
simulator.add_testbench(bench)
simulator.run()
