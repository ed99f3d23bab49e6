"""The matrix unit: from the scratchpads, through the array, into the accumulators."""

from typing import Any

from amaranth import Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from tilemac_spec.config import Config

from ...pipeline import delay
from .. import accumulators
from ..records import FINISH, FULL_REACH, PLAIN, Reach
from .array import Column, SystolicArray
from .feeder import Feeder
from .formats.column import FormatColumn, float_lag
from .interface import OPERAND_LATENCY, ArrayKind, MacArray


def systolic_array(config: Config, *, broadcast: bool = False) -> MacArray:
    """The usual array, with columns that suit the Config's formats."""
    columns = [
        Column(config.rows, depthwise=config.depthwise)
        if config.formats == PLAIN
        else FormatColumn(config)
        for _ in range(config.cols)
    ]
    return SystolicArray(config, columns, broadcast=broadcast)


class MatrixUnit(wiring.Component):
    """Runs `Matmul` commands on an array that `array` makes. It has the feeder's outer ports.

    A pass takes a cycle for each vector, and at least one for each row of the array, with no gap
    between tiles or commands. `busy` marks each vector; `held` marks a cycle in which one waited.
    """

    def __init__(
        self, config: Config, reach: Reach = FULL_REACH, *, array: ArrayKind = systolic_array
    ) -> None:
        self._config, self._array, self._feeder = config, array(config), Feeder(config, reach)
        outer = ("order", "activations", "weights", "busy", "held", "fault")
        super().__init__(
            {name: self._feeder.signature.members[name] for name in outer}
            | {"update": Out(accumulators.update_signature(config)), "finish": Out(FINISH)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.feeder = feeder = self._feeder
        m.submodules.array = array = self._array
        for port in ("order", "activations", "weights"):
            wiring.connect(m, wiring.flipped(getattr(self, port)), getattr(feeder, port))
        wiring.connect(m, feeder.operands, array.operands)
        m.d.comb += [self.busy.eq(feeder.busy), self.held.eq(feeder.held)]
        m.d.comb += [self.fault.eq(feeder.fault), self.update.sums.eq(array.sums)]

        # The row is fetched while its sums are still in the array, and meets them as they leave.
        lead = OPERAND_LATENCY + array.latency - accumulators.READ_LATENCY
        self._update(m, delay(m, feeder.destination, lead, name="destination", reset=True))
        return m

    def _update(self, m: Module, due: Any) -> None:
        """Start the accumulators' update, and `finish` a command as its last update lands."""

        def landed(vector: Any, wanted: Any, latency: int, name: str) -> Any:
            finish = FINISH(Mux(wanted, vector.finish, 0))
            return delay(m, finish, latency - 1, name=name, reset=True)

        integer = ~due.floats if self._config.bf16 else 1
        valid = due.valid & integer
        finish = landed(due, integer, accumulators.UPDATE_LATENCY, "finish")
        if self._config.bf16:
            # Float updates start later and take longer. No integer one is ever among them.
            late = delay(m, due, float_lag(self._config), name="late", reset=True)
            floats = landed(late, late.floats, accumulators.FLOAT_UPDATE_LATENCY, "float_finish")
            valid, finish = valid | late.floats, Mux(floats.valid, floats, finish)
            due = due.shape()(Mux(late.floats, late, due))
            m.d.comb += self.update.floats.eq(late.floats)
        m.d.comb += [self.update.valid.eq(valid), self.update.accumulate.eq(due.accumulate)]
        m.d.comb += [self.update.row.eq(due.row), self.finish.eq(finish)]
