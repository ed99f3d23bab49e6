"""Where the bytes of a transposing load go."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from tilemac_spec.commands import Scratchpad
from tilemac_spec.config import Config

from ..pipeline import delay
from .records import LOCAL_BITS, beat_bits
from .scratchpad import rotate_up, scatter_signature, size_of, write_layout


def gap_bits(config: Config) -> int:
    """Bits in the gap between two elements, in beats. The largest gap leaves any scratchpad."""
    return ceil_log2(max(target.size(config) for target in Scratchpad) // config.bus_bytes) + 1


def line_bits(config: Config) -> int:
    """Bits in an address in beats, with room for the first beat that leaves its scratchpad."""
    return gap_bits(config) + beat_bits(config) + 1


class Transposer(wiring.Component):
    """Gives each byte of a beat a line of its own: an address in the scratchpad, counted in beats.

    A `gap` of whole lines follows each element of 2**`width` bytes. That leaves every byte in the
    lane where a plain load would put it, so a beat is still written in one cycle, with no buffer.

    The inputs come with each beat that is `valid`; one that `opens` a row also has the row's
    `start` and the bytes that it has `skipped` before that. The beat's plain `write` comes a cycle
    later, and `scatter` a cycle after that, when `outside` says that the row at `row_start` does
    not fit. It never stalls.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {"valid": In(1), "opens": In(1), "start": In(LOCAL_BITS), "target": In(2)}
            | {"skipped": In(beat_bits(config)), "gap": In(gap_bits(config)), "width": In(2)}
            | {"write": In(write_layout(config.bus_bytes))}
            | {"scatter": Out(scatter_signature(config.bus_bytes, line_bits(config)))}
            | {"outside": Out(1), "row_start": Out(LOCAL_BITS)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, low, write = self._config, beat_bits(self._config), self.write
        lanes, bits = range(config.bus_bytes), line_bits(config)

        def registers(name: str, shape: Any) -> list[Signal]:
            return [Signal(shape, name=f"{name}_{lane}", reset_less=True) for lane in lanes]

        # Cut the row into runs as long as a beat. A lane always takes the same element of a run,
        # and a beat holds the end of one run and the beginning of the next.
        elements, in_next = registers("element", low), registers("in_next", 1)
        ending, beginning = (Signal(bits, name=n, reset_less=True) for n in ("ending", "beginning"))
        start, gap, target = (
            Signal.like(port, name_suffix="_held", reset_less=True)
            for port in (self.start, self.gap, self.target)
        )
        with m.If(self.valid & self.opens):
            m.d.sync += [start.eq(self.start), gap.eq(self.gap), target.eq(self.target)]
            m.d.sync += beginning.eq(0)
            for lane in lanes:
                place = (lane - self.start[:low])[:low]
                m.d.sync += elements[lane].eq(place >> self.width)
                m.d.sync += in_next[lane].eq(place + self.skipped < config.bus_bytes)
        with m.Elif(self.valid):
            run = gap.shift_left(low) >> self.width
            m.d.sync += [ending.eq(beginning), beginning.eq(beginning + run)]

        placing = delay(m, self.valid, 1, name="placing", reset=True)
        lines, used = registers("line", bits), Signal(config.bus_bytes, reset_less=True)
        row_start, limit = Signal.like(start, reset_less=True), Signal(bits, reset_less=True)
        with m.If(placing):
            m.d.sync += [
                used.eq(rotate_up(write.mask, write.address[:low], unit=1)),
                row_start.eq(start),
                limit.eq(size_of(target, config)[low:]),
            ]
            for lane in lanes:
                plain = write.address[low:] + (lane < write.address[:low])
                # Written as a sum, since synthesis would spend a multiplier on a product.
                gaps = (Mux(bit, gap.shift_left(n), 0) for n, bit in enumerate(elements[lane]))
                m.d.sync += lines[lane].eq(sum(gaps, plain + Mux(in_next[lane], beginning, ending)))

        beyond = Cat(used[lane] & (lines[lane] >= limit) for lane in lanes).any()
        m.d.comb += [
            # With no reset, since a write that has left must go to its own lines.
            self.scatter.enable.eq(delay(m, placing, 1, name="scattering")),
            *(port.eq(line) for port, line in zip(self.scatter.lines, lines, strict=True)),
            self.row_start.eq(row_start),
            self.outside.eq(Mux(self.scatter.enable, beyond | (row_start[low:] >= limit), 0)),
        ]
        return m
