"""The Verilog that leaves tilemac: the simulators' circuit, with its memories as modules."""

import dataclasses
import tempfile
from pathlib import Path

from tilemac_build import cache
from tilemac_hw import export, yosys
from tilemac_spec.config import Config

from . import memories, ports
from .memories import Memory
from .ports import Port


@dataclasses.dataclass(frozen=True)
class Block:
    """`verilog` is a file in the cache, which needs no other."""

    config: Config
    source_hash: int
    verilog: Path
    ports: list[Port]
    #: Each kind of memory, with the paths of its instances.
    memories: dict[Memory, list[str]]


def block(config: Config) -> Block:
    """The block of this Config, with any custom units that this process has compiled."""
    top = export.Top(config).with_units()
    design, source_hash = top.key(), export.source_hash()
    netlist, found = memories.extract(export.netlist(top).read_text(encoding="utf-8"))

    def build(folder: Path) -> None:
        banner = (
            f"// {top.name}, generated from gateware sources {source_hash:08x}. Do not edit.\n"
            f"// {config!r}\n"
            "// The licences of its parts are in tilemac_licenses.txt.\n"
        )
        text = banner + to_verilog(ports.with_attributes(netlist, config), list(found))
        (folder / "tilemac.v").write_bytes(text.encode())
        export.require_unchanged(top, design)

    key = cache.digest(design, *(Path(it) for it in (__file__, memories.__file__, ports.__file__)))
    folder = cache.entry("export", key, build, label=f"the export ({top.label})")
    return Block(config, source_hash, folder / "tilemac.v", ports.ports_of(netlist), found)


def to_verilog(netlist: str, kinds: list[Memory]) -> str:
    """RTLIL from `memories.extract`, and after it the modules of its memories."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "netlist.il")
        path.write_text(netlist, encoding="utf-8")
        return "\n".join([yosys.verilog(path), *(kind.verilog() for kind in kinds)])
