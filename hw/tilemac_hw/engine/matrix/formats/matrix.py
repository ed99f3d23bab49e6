"""The matrix unit for the optional formats: the same walk, with steps that depend on the format."""

from collections.abc import Callable
from typing import Any

from amaranth import Module, Mux

from tilemac_spec.config import Config
from tilemac_spec.formats import Format

from ....pipeline import delay
from ... import accumulators
from ...loops import Loop
from .. import feeders
from ..unit import ArrayKind, MatrixUnit
from .activations import FormatFeeder
from .array import FormatArray
from .operands import by_format
from .weights import GROUPS, PairFeeder


class FormatMatrixUnit(MatrixUnit):
    """An int8 pass takes the same cycles here as in the plain unit. The array is always its own."""

    def _make_array(self, config: Config, kind: ArrayKind) -> Any:
        return FormatArray(config)

    def _make_feeders(self) -> tuple[Any, Any]:
        config, reach, lag = self._config, self._reach, self._array.float_lag
        return PairFeeder(config, reach), FormatFeeder(config, reach, float_lag=lag)

    def _by_format(self, command: Any, value: Callable[[Format], Any]) -> Any:
        return by_format(self._config, command.format, value)

    def _steps(self, command: Any) -> tuple[Loop, Any, Any]:
        """A loop's unit is fixed, so the depth is scaled until every format's step is as long."""
        rows, unit = self._config.rows, self._config.activation_bytes
        count = self._by_format(command, lambda f: command.depth * (unit // f.step(rows)))
        return Loop(18, unit), count, self._by_format(command, lambda f: f.vector_bytes(rows))

    def _length(self, tile: Any) -> Any:
        """The bytes of this step's vectors that lie within the depth."""
        rows, unit = self._config.rows, self._config.activation_bytes
        scaled = Mux(tile.last.step, tile.left.step[: unit.bit_length()], unit)
        halved = {f: f.vector_bytes(rows) < unit for f in Format}
        return self._by_format(tile.carry.command, lambda f: scaled[halved[f] :])

    def _plan_weights(self, m: Module, tile: Any, plan: Any) -> None:
        command, config = tile.carry.command, self._config
        stride = command.weight_row_stride

        def each(value: Callable[[Format], Any]) -> Any:
            return self._by_format(command, value)

        def rows_on(count: int) -> Any:
            """`stride` times `count`, by shifts and adds."""
            return sum(stride.shift_left(bit) for bit in range(3) if count >> bit & 1)

        reads = each(lambda f: GROUPS[f].reads)
        m.d.comb += [
            plan.start.weight.eq(tile.at.weight),
            plan.read.count.eq(reads),
            plan.read.stride.weight.eq(each(lambda f: config.cols if f is Format.BF16 else stride)),
            plan.read.stride.meets.eq(command.format == Format.INT8),
            plan.read.stride.number.eq(1),
            plan.group.count.eq(each(lambda f: f.load_cycles(config.rows) // GROUPS[f].reads)),
            plan.group.stride.weight.eq(each(lambda f: rows_on(GROUPS[f].stored_rows))),
            plan.group.stride.meets.eq(each(lambda f: GROUPS[f].reach)),
            plan.group.stride.number.eq(reads),
            plan.carry.format.eq(command.format),
            plan.carry.length.eq(self._length(tile)),
            plan.carry.zero.eq(command.weight_zero),
            plan.carry.index.eq(tile.carry.index),
        ]

    def _plan_sweep(self, m: Module, tile: Any, plan: Any) -> None:
        super()._plan_sweep(m, tile, plan)
        m.d.comb += plan.carry.format.eq(tile.carry.command.format)
        m.d.comb += plan.carry.length.eq(self._length(tile))

    def _update(self, m: Module, activations: Any, destination: Any, lead: int) -> None:
        """Float updates start later and take longer. No integer one is ever among them."""
        super()._update(m, activations, destination, lead)
        if not self._config.bf16:
            return

        def later(value: Any, cycles: int, name: str) -> Any:
            return delay(m, value, cycles, name=name, reset=True)

        array, update = self._array, self.update
        m.d.comb += array.floats.eq(later(activations.floats, feeders.LATENCY, "entering"))
        early = later(activations.floats, lead, "floats")
        with m.If(early):
            m.d.comb += update.valid.eq(0)
        with m.If(later(early, accumulators.UPDATE_LATENCY - 1, "not_finished")):
            m.d.comb += self.finish.valid.eq(0)

        due = later(early, array.float_lag, "due")
        late = later(destination, array.float_lag, "late")
        with m.If(due):
            m.d.comb += [update.valid.eq(1), update.floats.eq(1)]
            m.d.comb += [update.accumulate.eq(late.accumulate), update.row.eq(late.row)]
        settled = accumulators.FLOAT_UPDATE_LATENCY - 1
        finish = later(late.finish, settled, "float_finish")
        with m.If(later(due, settled, "settled")):
            m.d.comb += self.finish.eq(finish)
