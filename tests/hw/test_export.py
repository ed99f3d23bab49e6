import re

import numpy as np
import pytest
from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from pyverilog.vparser import ast
from pyverilog.vparser.parser import VerilogParser

from tilemac_build import BuildError, cache, process, tools
from tilemac_hw import convert, export
from tilemac_sim.rtl import build
from tilemac_sim.rtl.verilator import WAIVED
from tilemac_spec.config import PRESETS
from tilemac_spec.memory import ADDRESS_BITS
from tilemac_spec.registers import HOST_ADDRESS_BITS

TINY = export.Top(PRESETS["tiny"])


def axi_ports(prefix, manager, address_bits, data_bits, full):
    """Names, directions and widths as the AMBA specification gives them."""
    sent = {"wdata": data_bits, "wstrb": data_bits // 8, "wvalid": 1, "bready": 1, "rready": 1}
    received = {"awready": 1, "wready": 1, "bresp": 2, "bvalid": 1, "arready": 1}
    received |= {"rdata": data_bits, "rresp": 2, "rvalid": 1}
    request = {"addr": address_bits, "prot": 3, "valid": 1}
    if full:
        request |= {"id": 1, "len": 8, "size": 3, "burst": 2, "lock": 1, "cache": 4}
        sent |= {"wlast": 1}
        received |= {"bid": 1, "rid": 1, "rlast": 1}
    sent |= {channel + name: bits for channel in ("ar", "aw") for name, bits in request.items()}
    out, back = (ast.Output, ast.Input) if manager else (ast.Input, ast.Output)
    return {
        f"{prefix}_{name}": (direction, bits)
        for direction, ports in ((out, sent), (back, received))
        for name, bits in ports.items()
    }


@pytest.mark.parametrize("preset", ["tiny", "default"])
def test_ports_follow_the_spec(preset, tmp_path):
    text = export.verilog(export.Top(PRESETS[preset])).read_text()
    text = re.search(r"^module tilemac\(.*?^endmodule", text, re.M | re.S)[0]
    text = re.sub(r"^ *\(\* .*\*\)\n", "", text, flags=re.M)  # pyverilog has no attributes.
    (module,) = (
        VerilogParser(outputdir=str(tmp_path), debug=False).parse(text).description.children()
    )
    found = {
        port.name: (type(port), int(port.width.msb.value) + 1 if port.width else 1)
        for item in module.items
        if isinstance(item, ast.Decl)
        for port in item.list
        if isinstance(port, ast.Input | ast.Output | ast.Inout)
    }
    assert found == (
        {"clk": (ast.Input, 1), "rst": (ast.Input, 1), "irq": (ast.Output, 1)}
        | axi_ports("s_axi", False, HOST_ADDRESS_BITS, 32, full=False)
        | axi_ports("m_axi", True, ADDRESS_BITS, PRESETS[preset].bus_bits, full=True)
    )
    assert {port.name for port in module.portlist.ports} == set(found)


def test_a_second_export_has_the_same_bytes_and_no_paths(request, monkeypatch):
    first = export.verilog(TINY).read_bytes()
    request.getfixturevalue("empty_cache")
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    assert export.verilog(TINY).read_bytes() == first
    assert not re.search(rb"\.py\b|/\w+/\w+", first)


def test_the_verilog_and_the_header_stand_alone(cli, tmp_path):
    folder = tmp_path / "new földer" / "rtl"
    assert cli("verilog", "--config", "tiny", "-o", folder).status == 0
    # The first release's two files need none of the others.
    alone = tmp_path / "alone"
    alone.mkdir()
    for name in "tilemac.h", "tilemac.v":
        (folder / name).rename(alone / name)
    folder = alone
    process.run([tools.icarus().path, "-g2005", "-tnull", "tilemac.v"], what="Icarus", cwd=folder)
    waivers = [f"-Wno-{name}" for name in WAIVED]
    tools.verilator().run(["--lint-only", *waivers, "tilemac.v"], what="Verilator", cwd=folder)
    source = '#include "tilemac.h"\n_Static_assert(TM_CONFIG_ROWS == 4, "rows");\n'
    (folder / "host.c").write_text(source)
    tools.zig().run(["cc", "-Wall", "-Werror", "-c", "host.c"], what="compiling C", cwd=folder)


def test_blank_memories_take_no_statement_for_each_word():
    text = export.verilog(export.Top(PRESETS["default"])).read_text()
    # The control core's microcode is the one memory with contents.
    assert 0 < len(re.findall(r"\[\d+\] = \d+'h", text)) < 2000


class Broken(wiring.Component):
    y: Out(1)

    def __init__(self, config, source_hash, how):
        super().__init__()
        self.how = how

    def elaborate(self, platform):
        m = Module()
        ouroboros = Signal()
        if self.how == "slice":
            m.d.comb += ouroboros.eq(self.y[1])
        if self.how == "conflict":
            m.submodules.other = other = Module()
            other.d.comb += self.y.eq(0)
            m.d.comb += self.y.eq(1)
        if self.how == "library":
            np.stack([])
        if self.how == "domain":
            m.d.snyc += self.y.eq(1)
        if self.how == "twice":
            m.submodules.one = m.submodules.other = Module()
        if self.how == "return":
            return None
        if self.how not in ("loop", "typo"):
            return m
        m.d.comb += [ouroboros.eq(~self.y), self.y.eq(ouroboros if self.how == "loop" else m.typo)]
        return m


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("loop", r"combinational loop.*test_export\.py:\d+.*ouroboros"),
        ("typo", r"failed:\n\S*test_export\.py:\d+: AttributeError: [^\n]*'typo'\n +m\.d\.comb"),
        ("slice", r"failed:\n\S*test_export\.py:\d+: IndexError: [^\n]*\n +m\.d\.comb"),
        ("conflict", r"failed:\nDriverConflict: [^\n]*test_export\.py:\d+"),
        ("library", r"failed:\n\S*test_export\.py:\d+: ValueError: [^\n]*\n +np\.stack"),
        ("domain", r"failed:\n\S*test_export\.py:\d+: [^\n]*domain named 'snyc'\n +m\.d\.snyc"),
        ("twice", r"failed:\nDuplicateElaboratable: [^\n]*broken\.one and broken\.other"),
        ("return", r"failed:\n\S*test_export\.py:\d+: [^\n]*missing return[^\n]*\n[^\n]*\nType"),
    ],
)
def test_a_broken_design_explains_itself(how, message, empty_cache):
    top = export.Top(PRESETS["tiny"], "broken", f"{__name__}:Broken", {"how": how})
    with pytest.raises(BuildError, match=f"(?s){message}"):
        export.verilog(top)
    assert cache.entries() == []
    with pytest.raises(BuildError, match=f"(?s){message}"):
        build.library("cxxrtl", top)


def test_ports_that_flatten_to_one_name_are_refused():
    clash = wiring.Component({"a": Out(wiring.Signature({"b": Out(1)})), "a_b": In(1)})
    clash._MustUse__silence = True
    with pytest.raises(ValueError, match="'a_b'"):
        convert.to_rtlil(clash, "clash")
