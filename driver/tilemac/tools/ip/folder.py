"""The files of an export. Each name starts with "tilemac"."""

import dataclasses
import importlib.metadata
import json
import textwrap
from pathlib import Path

from tilemac_build import BuildError, cache
from tilemac_fw import build
from tilemac_fw.image import Image
from tilemac_sim.rtl.verilator import WAIVED
from tilemac_spec.header import c_header
from tilemac_spec.mailbox import FIRMWARE_VERSION
from tilemac_spec.registers import INTERFACE_VERSION

from . import c_sources, ipxact, registers
from .block import Block
from .ports import Port

#: Rises when a file goes or changes its meaning, or the C interface changes. Additions leave it.
VERSION = 1
FILES = Path(__file__).with_name("files")

#: The distributions whose work is in the export, and what of theirs it holds.
_LICENSED = {
    "tilemac": "the accelerator, its firmware and its driver",
    "sentinel-cpu": "Sentinel, the control core: the modules under tilemac.control.core.cpu",
    "amaranth": "the FIFOs and other parts from Amaranth's library",
}


def contents(block: Block) -> dict[str, bytes]:
    """Each file, by its path within the folder."""
    image, words = Image(build.firmware()), registers.words(block.config, block.source_hash)
    texts = {
        "tilemac.h": c_header(block.config),
        "tilemac_export.h": c_sources.export_header(
            block.config, image, VERSION, block.source_hash
        ),
        "tilemac_firmware.c": c_sources.firmware_source(image),
        "tilemac.rdl": registers.system_rdl(words),
        "tilemac.xml": ipxact.component(block.ports, words, _package_version()),
        "tilemac.vlt": _waivers(),
        "tilemac.json": json.dumps(_manifest(block), indent=1) + "\n",
        "tilemac_licenses.txt": "\n\n".join(map(_notice, _LICENSED)),
    }
    texts |= {f"rams/{kind.name}.v": kind.verilog() for kind in block.memories}
    for path in cache.source_files(FILES):
        texts[path.relative_to(FILES).as_posix()] = path.read_text(encoding="utf-8")
    texts["tilemac.core"] = texts["tilemac.core"].replace("@VERSION@", _package_version())
    texts["tilemac.sdc"] = constraints(block.ports)
    others = {name: texts[name].encode() for name in ("tilemac.h", *sorted(texts))}
    return {"tilemac.v": block.verilog.read_bytes()} | others


def constraints(ports: list[Port]) -> str:
    """The text of tilemac.sdc. It lists the inputs, since SDC cannot say "all but the clock"."""
    inputs = [port for port in ports if port.direction == "input" and port.name != "clk"]
    names = " ".join(port.name + "[*]" * (port.bits > 1) for port in inputs)
    lines = textwrap.indent(textwrap.fill(names, 96), "    ")
    return (FILES / "tilemac.sdc").read_text(encoding="utf-8").replace("@INPUTS@", lines)


def _waivers() -> str:
    lines = [f'lint_off -rule {rule} -file "*tilemac.v"' for rule in WAIVED]
    comment = "// What Verilator's lint says of Verilog that Yosys wrote, none of it a fault."
    return "\n".join(["`verilator_config", comment, *lines, ""])


def _package_version() -> str:
    return importlib.metadata.version("tilemac")


def _manifest(block: Block) -> dict[str, object]:
    memories = [
        {"module": kind.name, "words": kind.words, "width": kind.width, "instances": paths}
        for kind, paths in block.memories.items()
    ]
    return {
        "version": VERSION,
        "tilemac": _package_version(),
        "source_hash": f"{block.source_hash:08x}",
        "interface_version": INTERFACE_VERSION,
        "firmware_version": FIRMWARE_VERSION,
        "config": dataclasses.asdict(block.config),
        "ports": {it.name: {"direction": it.direction, "bits": it.bits} for it in block.ports},
        "memories": memories,
    }


def _notice(name: str) -> str:
    """A distribution's licence, as it was installed."""
    files = importlib.metadata.files(name) or ()
    licences = [file for file in files if file.name.upper().startswith(("LICENSE", "NOTICE"))]
    if not licences:
        raise BuildError(f"{name} was installed without its licence; install it again with pip")
    rule = "=" * 100
    texts = "\n".join(file.read_text(encoding="utf-8") for file in sorted(licences))
    return f"{rule}\n{name}: {_LICENSED[name]}\n{rule}\n\n{texts}"
