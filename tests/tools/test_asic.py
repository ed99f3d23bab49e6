"""`tilemac asic`, on a small design and a small library. `make bench-asic` maps the real ones."""

import contextlib
import csv
import json
import shutil

import pytest
from amaranth import Module, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from tilemac.tools.ip import block, memories, ports
from tilemac.tools.sweep import cluster, figures
from tilemac_hw import convert

FLIP_FLOP, GATE_NS = 1000, 0.1


def table(value):
    rows = f'"{value}, {value}", "{value}, {value}"'
    return f'(grid) {{ index_1("0.01, 1"); index_2("0.001, 1"); values({rows}); }}'


def arc(pin, kind="timing_sense: non_unate;"):
    names = "cell_rise", "cell_fall", "rise_transition", "fall_transition"
    tables = " ".join(name + table(GATE_NS) for name in names)
    return f'timing() {{ related_pin: "{pin}"; {kind} {tables} }}'


def gate(name, inputs, function):
    pins = "".join(f"pin({pin}) {{ direction: input; capacitance: 0.01; }}\n" for pin in inputs)
    arcs = "\n".join(map(arc, inputs))
    output = f'pin(Y) {{ direction: output; function: "{function}"; {arcs} }}'
    return f"cell({name}) {{ area: 1;\n{pins}{output} }}\n"


GATES = [("BUF", "A", "A"), ("INV", "A", "!A"), ("NAND", "AB", "!(A*B)"), ("NOR", "AB", "!(A+B)")]
EDGES, LEVELS = ("rise", "fall"), {"slew_lower": 20, "slew_upper": 80, "input": 50, "output": 50}
SETUP = " ".join(f'{edge}_constraint(scalar) {{ values("0"); }}' for edge in EDGES)
#: Every cell takes 0.1 ns. A gate's area is 1, so a block's area tells how many flip-flops it has.
LIBERTY = f"""/* A comment comes first. It speaks of this
library (see its manual). */ library (toy) {{
delay_model: table_lookup; time_unit: "1ns"; capacitive_load_unit(1, pf);
{"".join(f"{name}_threshold_pct_{edge}: {n};" for name, n in LEVELS.items() for edge in EDGES)}
lu_table_template(grid) {{
  variable_1: input_net_transition; variable_2: total_output_net_capacitance;
  index_1("0.01, 1"); index_2("0.001, 1");
}}
{"".join(gate(*it) for it in GATES)}
cell(FF) {{ area: {FLIP_FLOP};
  ff(IQ, IQN) {{ clocked_on: "C"; next_state: "D"; }}
  pin(C) {{ direction: input; clock: true; capacitance: 0.01; }}
  pin(D) {{ direction: input; capacitance: 0.01;
    timing() {{ related_pin: "C"; timing_type: setup_rising; {SETUP} }} }}
  pin(Q) {{ direction: output; function: "IQ"; {arc("C", "timing_type: rising_edge;")} }}
}}
}}
"""


class Small(wiring.Component):
    """Its modules have the names of the accelerator's."""

    s_axi_wdata: In(8)
    s_axi_rdata: Out(48)

    def __init__(self, products):
        super().__init__()
        self.products = products

    def elaborate(self, platform):
        m, control, engine, units, matrix, array = (Module() for _ in range(6))
        m.submodules.control, m.submodules.engine = control, engine
        engine.submodules.units, units.submodules.matrix = units, matrix
        matrix.submodules.array = array

        control.submodules.words = words = memory.Memory(shape=8, depth=256, init=[])
        write, read, left = words.write_port(), words.read_port(), Signal(8, name="left")
        control.d.comb += [it.eq(self.s_axi_wdata) for it in (write.addr, write.data, write.en)]
        control.d.comb += read.addr.eq(left)
        control.d.sync += left.eq(read.data)
        for n in range(self.products):
            right, product = Signal(8, name=f"right_{n}"), Signal(16, name="product")
            matrix.d.sync += right.eq(self.s_axi_wdata + right + n)
            array.d.sync += product.eq(left * right)
            m.d.comb += self.s_axi_rdata.word_select(n, 16).eq(product)
        return m


@pytest.fixture
def liberty(tmp_path, monkeypatch):
    """The library's file. The design now has a multiplier for each two rows of its Config."""

    def small(config):
        netlist, found = memories.extract(convert.to_rtlil(Small(config.rows // 2), "tilemac"))
        (path := tmp_path / "tilemac.v").write_text(block.to_verilog(netlist, list(found)))
        return block.Block(config, 0, path, ports.ports_of(netlist), found)

    monkeypatch.setattr(block, "block", small)
    (tmp_path / "my cells.lib").write_text(LIBERTY)
    return tmp_path / "my cells.lib"


def test_area_is_by_block_with_the_rams_apart(cli, liberty):
    result = json.loads(cli("asic", "--liberty", liberty, "--config=tiny", "--json").out)
    blocks = {it.pop("name"): it for it in result["blocks"]}
    flip_flops = {name: (it["um2"] - it["cells"]) / (FLIP_FLOP - 1) for name, it in blocks.items()}
    assert flip_flops == {"MAC array": 32, "array's feeder": 16, "registers and counters": 8}
    assert [it["ram_bits"] for it in blocks.values()] == [0, 0, 2048]
    assert result["um2"] == sum(it["um2"] for it in blocks.values())
    # Both products count, though they share one module. Each has at least 64 gates and 56 adders.
    assert blocks["MAC array"]["cells"] > 2 * (64 + 56 * 5)
    assert (result["library"], result["ram_bits"]) == ("toy", 2048)


@pytest.mark.skipif(not shutil.which("sta"), reason="OpenSTA is not installed")
def test_the_slowest_path_goes_through_a_multiplier(cli, liberty):
    path = json.loads(cli("asic", "--liberty", liberty, "--config=tiny", "--json").out)[
        "slowest_path"
    ]
    assert path["end"].startswith("engine.units.matrix.array.product")
    with open(path["report"]) as report:  # noqa: PTH123
        cells = sum(line.strip().startswith(f"{GATE_NS:.3f}") for line in report)
    assert cells > 10 and path["nanoseconds"] == pytest.approx(cells * GATE_NS)


def test_without_opensta_it_gives_the_area_and_says_what_is_missing(cli, liberty, monkeypatch):
    monkeypatch.setenv("PATH", "")
    done = cli("asic", "--liberty", liberty, "--config=tiny")
    assert done.status == 0 and done.out.startswith("tiny in toy\nBlock")
    assert "install OpenSTA" in done.out and "Wires are left out" in done.out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "No such file"),
        ("VERSION 5.8 ;\nMACRO inv", "is not a Liberty file"),
        (LIBERTY.partition("cell(FF)")[0] + "}", "mapping to my cells.lib failed"),
        (LIBERTY.replace(gate(*GATES[0]), ""), "If the library comes in several files, merge"),
    ],
    ids=["missing", "lef", "no flip-flop", "no buffer"],
)
def test_a_bad_library_is_named(cli, liberty, text, message):
    liberty.write_text(text) if text else liberty.unlink()
    done = cli("asic", "--liberty", liberty, "--config=tiny")
    assert done.status == 1 and message in done.err


@pytest.fixture
def sweep(cli, liberty, monkeypatch):
    """Runs a sweep's tasks in this process, which is the one that has the small design."""

    def results(client, tasks):
        for key, task in tasks.items():
            yield key, figures.attempt(figures.code_digest(), *task[:-1], *task.subjects)

    monkeypatch.setattr(cluster, "connected", lambda *_: contextlib.nullcontext())
    monkeypatch.setattr(cluster, "results", results)

    def run(keys, *options):
        rest = 'workloads = "32x32x64"\nconfigs = { preset = "tiny", rows = [2, 4] }'
        (space := liberty.with_name("space.toml")).write_text(f"{keys}\n{rest}")
        return cli("sweep", space, "-o", liberty.parent, *options)

    return run


def test_a_sweep_ranks_by_the_area_of_cells(sweep, liberty):
    free = json.loads(sweep('liberty = "my cells.lib"', "--json").out)
    quick, small = free["configs"]
    assert (free["best"], free["board"]) == ("tiny,rows=4", "my cells.lib")
    assert quick["pareto"] and small["pareto"] and quick["luts"] is None
    assert [one["area_um2"] // FLIP_FLOP // 8 for one in (quick, small)] == [7, 4]
    assert "Area, um2" in liberty.with_name("pareto.svg").read_text()

    done = sweep('liberty = "my cells.lib"\nram_um2_per_bit = 10\nmost_mm2 = 0.06')
    assert "2 were kept" in done.out and "Best that fits my cells.lib: tiny,rows=2" in done.out
    assert "Wires are left out" in done.out and "10 um2 a bit" in done.out
    with liberty.with_name("results.csv").open(encoding="utf-8-sig") as file:
        row = next(csv.DictReader(file))
    assert float(row["area_um2"]) == float(row["cell_um2"]) + 20480 == small["area_um2"] + 20480


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('area = "cells"', "needs their file"),
        ("most_mm2 = 1", "needs their file"),
        ('liberty = "my cells.lib"\narea = "layout"', "takes the place of a board"),
        ('liberty = "my cells.lib"\nmost_mm2 = "4"', "must be a number"),
        ('liberty = "space.toml"', "is not a Liberty file"),
    ],
)
def test_a_sweep_refuses_what_makes_no_sense(sweep, keys, message):
    assert message in sweep(keys).err
