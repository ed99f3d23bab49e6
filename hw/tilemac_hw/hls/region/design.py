"""A compiled dataflow region."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import report
from ..design import Compiled, Design
from .netlist import Channel, End, Netlist, Stage

if TYPE_CHECKING:
    from ..language.function import Function
    from .component import RegionComponent

#: The most cycles that a beat takes through an empty FIFO.
_FIFO_CYCLES = 3


def compile_any(
    function: "Function", constants: Mapping[str, Any] | None = None, endless: Collection[str] = ()
) -> Compiled:
    """A function or a region, with `constants` and `endless` as for a Design."""
    if not function.is_region:
        return Design(function, constants, endless)
    return RegionDesign(function, constants or {}, endless)


class Fifo(NamedTuple):
    """The way from a channel's writer to one of its readers."""

    channel: Channel
    reader: End


class RegionDesign(Compiled):
    """Its II is its slowest stage's, and its latency is what its stages take with no overlap."""

    is_exact = False

    def __init__(
        self, function: "Function", constants: Mapping[str, Any], endless: Collection[str]
    ) -> None:
        self.function, self.netlist = function, Netlist(function, constants, endless, compile_any)
        self.inputs, self.outputs = self.netlist.inputs, self.netlist.outputs
        designs = [stage.design for stage in self.netlist.stages]
        self.ii = max(design.ii for design in designs)
        self.multipliers = sum(design.multipliers for design in designs)
        self.runs_free = any(design.runs_free for design in designs)
        channels = self.netlist.channels
        self.fifos = [Fifo(it, end) for it in channels if _is_buffered(it) for end in it.readers]
        ends: dict[Stage | None, int] = {None: 0}
        for stage in [*self.netlist.stages, None]:
            sources = [it for it in channels if any(end[0] is stage for end in it.readers)]
            arrivals = (ends[it.writer[0]] + _FIFO_CYCLES for it in sources if it.writer)
            ends[stage] = max(arrivals, default=0) + (stage.design.latency if stage else 0)
        self.latency = ends[None]

    def component(self) -> "RegionComponent":
        from .component import RegionComponent

        return RegionComponent(self.netlist, self.fifos)

    def report(self) -> dict[str, Any]:
        stages = {stage.name: stage.design.report() for stage in self.netlist.stages}

        def of_all(key: str, label: str) -> list[dict[str, Any]]:
            return [
                item | {label: f"{name}: {item[label]}"}
                for name, stage in stages.items()
                for item in stage[key]
            ]

        return {
            "version": report.VERSION,
            "name": self.function.name,
            "ii": self.ii,
            "latency": self.latency,
            "multipliers": self.multipliers,
            "clock_mhz": self.function.directives.clock_mhz,
            "estimated_mhz": min(stage["estimated_mhz"] for stage in stages.values()),
            "exact": False,
            "ports": report.ports(self),
            "operators": of_all("operators", "kind"),
            "memories": of_all("memories", "name"),
            "unrolled": of_all("unrolled", "name"),
            "schedule": of_all("schedule", "name"),
            "stages": [
                {"name": name} | {key: stage[key] for key in ("ii", "latency", "multipliers")}
                for name, stage in stages.items()
            ],
            "fifos": self._fifos(stages),
        }

    def _fifos(self, stages: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
        """In the order of the bits of `fifos_full`: its own, then those of the regions in it."""
        found = []
        for channel, (reader, port) in self.fifos:
            assert channel.writer
            writer = channel.writer[0]
            ends = {"from": writer and writer.name, "to": reader and reader.name}
            found.append({"name": channel.name, **ends, "depth": channel.depth, "bits": port.bits})
        for name, stage in stages.items():
            for fifo in stage.get("fifos", []):
                found.append(
                    fifo | {k: f"{name}: {fifo[k]}" for k in ("name", "from", "to") if fifo[k]}
                )
        return found


def _is_buffered(channel: Channel) -> bool:
    """A port of the region that has one stage behind it needs no FIFO."""
    assert channel.writer
    return len(channel.readers) > 1 or all(end[0] for end in (channel.writer, *channel.readers))
