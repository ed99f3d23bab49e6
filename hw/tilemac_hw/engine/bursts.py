"""From rows of bytes in memory to the bursts that carry them."""

from typing import Any

from amaranth import Cat, Const, Module, Mux
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.commands import INDEX_BITS
from tilemac_spec.config import Config
from tilemac_spec.memory import ADDRESS_BITS

from ..pipeline import link
from .loops import Loop, LoopNest
from .records import FINISH, Reach, block_bits, burst_layout

LENGTH_BITS = 24


class BurstSplitter(wiring.Component):
    """Cuts each row where it crosses from one aligned block to the next.

    Every burst gets the row's `carry`; only the last gets its `finish`. If asked, it also says
    which burst `opens` its row.
    Latency: 1 cycle. Throughput: a burst a cycle.
    """

    def __init__(
        self, config: Config, reach: Reach, *, carry: Any = 0, opens: bool = False
    ) -> None:
        self._opens = opens
        self._reach = reach
        self._block_bits = block_bits(config)
        self._shared = {"finish": FINISH, "carry": carry}
        row = {"address": ADDRESS_BITS, "length": LENGTH_BITS, "index": INDEX_BITS}
        piece = {"burst": burst_layout(config)} | ({"opens": 1} if opens else {})
        super().__init__(
            {
                "row": In(stream.Signature(data.StructLayout(row | self._shared))),
                "piece": Out(stream.Signature(data.StructLayout(piece | self._shared))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        low = self._block_bits
        m.submodules.blocks = blocks = LoopNest(
            loops={"block": Loop(min(LENGTH_BITS, self._reach.memory) + 1, unit=1 << low)},
            addresses={"block": self._reach.memory - low},
            carry=data.StructLayout({"first_byte": low, "index": INDEX_BITS} | self._shared),
        )

        row, plan = self.row.p, blocks.plan.p
        m.d.comb += [
            *link(self.row, blocks.plan),
            plan.start.block.eq(row.address[low:]),
            plan.block.count.eq(row.address[:low] + row.length),
            plan.block.stride.block.eq(1),
            plan.carry.first_byte.eq(row.address[:low]),
            plan.carry.index.eq(row.index),
            plan.carry.finish.eq(row.finish),
            plan.carry.carry.eq(row.carry),
        ]

        step, piece = blocks.step.p, self.piece.p
        first_byte = Mux(step.first.block, step.carry.first_byte, Const(0, low))
        m.d.comb += [
            *link(blocks.step, self.piece),
            piece.burst.address.eq(Cat(first_byte, step.at.block)),
            piece.burst.last_byte.eq(Mux(step.final, step.left.block[:low], 0) - 1),
            piece.burst.index.eq(step.carry.index),
            piece.finish.valid.eq(step.final & step.carry.finish.valid),
            piece.finish.signal.eq(step.carry.finish.signal),
            piece.carry.eq(step.carry.carry),
        ]
        if self._opens:
            m.d.comb += piece.opens.eq(step.first.block)
        return m
