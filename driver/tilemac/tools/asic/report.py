"""A Config's area in standard cells, block by block."""

import dataclasses
import functools
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from tilemac_build import BuildError
from tilemac_hw.export import Top
from tilemac_spec.config import Config

from ..ip import block, folder
from . import mapping, timing

_UNITS = "tilemac.engine.units"
#: Each block's modules. Any other module counts in the nearest block that holds it.
BLOCKS = {
    "MAC array": [f"{_UNITS}.matrix.array"],
    "array's feeder": [f"{_UNITS}.matrix"],
    "accumulators": [f"{_UNITS}.accumulators"],
    "scratchpads": [f"{_UNITS}.{name}" for name in ("activations", "weights", "parameters")],
    "load unit": [f"{_UNITS}.load"],
    "store unit": [f"{_UNITS}.store"],
    "vector unit": [f"{_UNITS}.store.vector"],
    "float lanes": [f"{_UNITS}.store.floats"],
    "control core": ["tilemac.control.core", "tilemac.control.ram"],
    "registers and counters": ["tilemac.control"],
    "fetch, queues and ports": ["tilemac"],
}
_BLOCK_OF = {module: name for name, modules in BLOCKS.items() for module in modules}


class Area(NamedTuple):
    """`um2` is that of the standard cells, with no wires and no RAMs."""

    um2: float
    cells: int
    ram_bits: int


@dataclasses.dataclass(frozen=True)
class Report:
    """`path` is None if OpenSTA is not installed."""

    library: str
    blocks: dict[str, Area]
    path: timing.SlowestPath | None
    netlist: Path

    @property
    def total(self) -> Area:
        """Of all the blocks."""
        um2, cells, ram_bits = map(sum, zip(*self.blocks.values(), strict=True))
        return Area(round(um2, 1), cells, ram_bits)


def measure(config: Config, liberty: Path) -> Report:
    """Map the block that `tilemac verilog` exports, unless that is in the cache."""
    library, label = mapping.library_name(liberty), Top(config).label
    exported = block.block(config)
    modules = re.findall(r"^module \\(\S+)", exported.verilog.read_text(encoding="utf-8"), re.M)
    kept = [module for module in modules if _path(module) in _BLOCK_OF]
    mapped = mapping.mapped(exported.verilog, liberty, kept, label)

    statistics = json.loads((mapped / mapping.STATISTICS).read_bytes())["modules"]
    um2, cells = _cells_by_block({name.lstrip("\\"): it for name, it in statistics.items()})
    ram_bits: Counter[str] = Counter()
    for kind, instances in exported.memories.items():
        for instance in instances if kind.writes else ():
            ram_bits[_block_of(instance)] += kind.words * kind.width
    blocks = {
        name: Area(round(um2.get(name, 0), 1), cells[name], ram_bits[name])
        for name in BLOCKS
        if cells[name] or ram_bits[name]
    }
    path = timing.slowest_path(mapped, folder.constraints(exported.ports), label)
    return Report(library, blocks, path, mapped / mapping.NETLIST)


def _path(module: str) -> str:
    """A module's place, less the numbers by which Amaranth tells it from a signal of its name."""
    return re.sub(r"\$\d+", "", module)


def _block_of(module: str) -> str:
    path = _path(module)
    while path not in _BLOCK_OF:
        path = path.rpartition(".")[0]
    return _BLOCK_OF[path]


def _cells_by_block(modules: dict[str, Any]) -> tuple[dict[str, float], Counter[str]]:
    """Yosys's area of a module includes its instances'. A block keeps only the multipliers'."""

    @functools.cache
    def own(module: str) -> tuple[float, int]:
        area, cells = modules[module].get("area", 0.0), 0
        for kind, count in modules[module]["num_cells_by_type"].items():
            kind = kind.lstrip("\\")
            if _path(kind) in _BLOCK_OF:
                area -= count * modules[kind].get("area", 0.0)
            elif kind in modules:
                cells += count * own(kind)[1]
            elif kind.startswith("$"):
                raise BuildError(f"the library has no cell for Yosys's {kind}")
            elif not kind.startswith("tilemac_ram_"):
                cells += count
        return area, cells

    um2: dict[str, float] = {}
    cells: Counter[str] = Counter()
    for module in modules:
        if name := _BLOCK_OF.get(_path(module)):
            um2[name] = um2.get(name, 0) + own(module)[0]
            cells[name] += own(module)[1]
    return um2, cells
