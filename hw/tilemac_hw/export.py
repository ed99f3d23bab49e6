"""The gateware as files: a netlist and Verilog, each built once and cached.

A design is elaborated in another process, so a broken one cannot take this one down, Ctrl-C stops
it at once, and an edit takes effect without a restart. Only custom units need Amaranth in this one.
"""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path

from tilemac_build import BuildError, cache, process, tools
from tilemac_build.sources import source_digest, source_hash
from tilemac_spec.config import PRESETS, Config

from . import yosys

_ELABORATION_SECONDS = 900
_LIBRARIES = ("amaranth", "sentinel-cpu", "liteeth", "litex", "migen")


@dataclasses.dataclass(frozen=True)
class Top:
    """A design to build: `factory(config, source_hash=..., **arguments)`, as module `name`.

    `arguments` must survive JSON. `sources` are what it is made of besides the accelerator's own.
    """

    config: Config
    name: str = "tilemac"
    factory: str = "tilemac_hw.accelerator:Accelerator"
    arguments: Mapping[str, object] = dataclasses.field(default_factory=dict)
    sources: tuple[Path, ...] = ()
    #: The RTLIL of modules that it has instances of, but does not define.
    libraries: tuple[str, ...] = ()
    #: Whether the hash comes in at a port, `source_hash`, so that no comment changes the circuit.
    hash_port: bool = False

    def with_units(self) -> "Top":
        """With the custom units that its Config describes, which this process has compiled."""
        if not self.config.units:
            return self
        from .hls.plugging import plug_in

        return plug_in(self)

    @property
    def label(self) -> str:
        """Its name for people, such as "default" or "8x8"."""
        names = [name for name, preset in PRESETS.items() if preset == self.config]
        size = names[0] if names else f"{self.config.rows}x{self.config.cols}"
        return size if self.name == Top.name else f"{self.name}, {size}"

    def key(self) -> str:
        """A digest of everything that its netlist and its Verilog depend on."""
        parts = [self.request(), elaboration_key(*self.sources), *self.libraries]
        return cache.digest(*parts, yosys.version())

    def request(self) -> str:
        """What `tilemac_hw.elaborate` needs to know, as JSON."""
        arguments = {"source_hash": None if self.hash_port else source_hash(), **self.arguments}
        request = {"name": self.name, "factory": self.factory, "arguments": arguments}
        return json.dumps(request | {"config": dataclasses.asdict(self.config)}, sort_keys=True)


def elaboration_key(*sources: Path) -> str:
    """A digest of what a design is elaborated from: the gateware, its libraries and `sources`."""
    versions = [tools.package_version(name) for name in _LIBRARIES]
    return cache.digest(source_digest(), *sources, *versions)


def board_sources(config: Config) -> list[Path]:
    """The folders that a board's design is made of, besides the accelerator's own."""
    layers = ["boards", "soc", "hls"] if config.units else ["boards", "soc"]
    return [Path(__file__).with_name(layer) for layer in layers]


def elaborate(top: Top, module: str, output: Path) -> None:
    """Write `output` by running a module that calls `tilemac_hw.elaborate.main`."""
    command = process.python(module, top.request(), output)
    process.run(command, what="elaborating the gateware", timeout=_ELABORATION_SECONDS)


def netlist(top: Top) -> Path:
    """The design's RTLIL file."""
    key = top.key()

    def build(folder: Path) -> None:
        elaborate(top, "tilemac_hw.elaborate", folder / "netlist.il")
        with (folder / "netlist.il").open("a", encoding="utf-8") as file:
            file.writelines(top.libraries)
        require_unchanged(top, key)

    return cache.entry("netlist", key, build, label=f"the netlist ({top.label})") / "netlist.il"


def verilog(top: Top) -> Path:
    """The design's Verilog file, which needs no other."""
    key, name = top.key(), f"{top.name}.v"

    def build(folder: Path) -> None:
        banner = (
            f"// {top.name}, generated from gateware sources {source_hash():08x}. Do not edit.\n"
            f"// {top.config!r}\n"
        )
        (folder / name).write_bytes((banner + yosys.verilog(netlist(top))).encode())
        require_unchanged(top, key)

    return cache.entry("verilog", key, build, label=f"Verilog ({top.label})") / name


def require_unchanged(top: Top, key: str) -> None:
    """Keep a build out of the cache if an edit overtook it: it would sit under the wrong key."""
    if top.key() != key:
        raise BuildError("the gateware's sources changed while it was being built; try again")
