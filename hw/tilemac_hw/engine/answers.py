"""Tracks AXI write responses, so that stores finish in order, and only once they are written."""

from typing import Any

from amaranth import Module
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.config import Config

from ..pipeline import Queue, fires
from .ports import OUTSTANDING
from .records import FINISH, UNITS, burst_layout
from .tokens import TokenCounter


class Answers(wiring.Component):
    """Passes each `piece` on as a `burst`, and remembers it as the `oldest` until it is `answered`.

    A command may be `issued` if there was `room` when it started. One that writes `to_memory`
    finishes when its last burst is answered, and any other as soon as those before it have.
    Latency: 1 cycle from an answer.
    """

    def __init__(self, config: Config, piece: Any) -> None:
        burst = burst_layout(config)
        super().__init__(
            {"piece": In(stream.Signature(piece)), "burst": Out(stream.Signature(burst))}
            | {"answered": In(1), "oldest": Out(burst)}
            | {"room": Out(1), "issued": In(FINISH), "to_memory": In(1), "finish": Out(FINISH)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self._finish_in_order(m, self._await_bursts(m))
        return m

    def _await_bursts(self, m: Module) -> Any:
        """Returns whether a command's last burst is answered in this cycle."""
        pieces = self.piece
        m.submodules.unanswered = unanswered = Queue(pieces.p.shape(), depth=OUTSTANDING)
        m.d.comb += [
            self.burst.payload.eq(pieces.p.burst),
            self.burst.valid.eq(pieces.valid & unanswered.i.ready),
            pieces.ready.eq(self.burst.ready & unanswered.i.ready),
            unanswered.i.payload.eq(pieces.payload),
            unanswered.i.valid.eq(pieces.valid & self.burst.ready),
            unanswered.o.ready.eq(self.answered),
            self.oldest.eq(unanswered.o.p.burst),
        ]
        return self.answered & unanswered.o.p.finish.valid

    def _finish_in_order(self, m: Module, written: Any) -> None:
        entry = data.StructLayout({"signal": UNITS, "to_memory": 1})
        m.submodules.unfinished = unfinished = Queue(entry, depth=OUTSTANDING)
        # Memory may answer for a command while those before it still take their turns to finish.
        m.submodules.early = early = TokenCounter(bits=OUTSTANDING.bit_length())
        oldest = unfinished.o
        m.d.comb += [
            self.room.eq(unfinished.room),
            unfinished.i.valid.eq(self.issued.valid),
            unfinished.i.p.signal.eq(self.issued.signal),
            unfinished.i.p.to_memory.eq(self.to_memory),
            oldest.ready.eq(~oldest.p.to_memory | written | early.available),
            early.give.eq(written),
            early.take.eq(fires(oldest) & oldest.p.to_memory),
        ]
        m.d.sync += [self.finish.valid.eq(fires(oldest)), self.finish.signal.eq(oldest.p.signal)]
