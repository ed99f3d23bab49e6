"""What the cocotb helpers say when a bench fails or is misused."""

import re

import pytest

import tilemac as tm
from tilemac_build import BuildError
from tilemac_sim.cocotb.launch import run_bench

HEADER = "import cocotb, time\nfrom cocotb.triggers import Timer\n@cocotb.test\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the text of a bench on an inverter, from a folder with an awkward name."""
    folder = tmp_path / "mön bench"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    verilog = folder / "inverter.v"
    verilog.write_text("module inverter(input a, output y); assign y = ~a; endmodule\n")

    def run(text, **options):
        (folder / "own_bench.py").write_text(text)
        return run_bench("own_bench", verilog, **{"simulator": "icarus"} | options)

    return run


def test_a_failure_names_its_test_and_seed_and_shows_the_log(run):
    text = "async def inverts(dut):\n dut.a.value = 1; await Timer(1); assert dut.y.value, 'low!'"
    with pytest.raises(AssertionError, match=r"(?s)icarus, seed 7: inverts failed\n.*low!"):
        run(HEADER + text, seed=7)


@pytest.mark.parametrize("text", ["", "import missing_package"], ids=["empty", "broken"])
def test_a_module_that_runs_no_test_fails(run, text):
    with pytest.raises(AssertionError, match="no test ran"):
        run(text)


def test_a_bench_that_hangs_is_stopped(run):
    with pytest.raises(BuildError, match="did not finish in 1 seconds"):
        run(HEADER + "async def hangs(dut):\n time.sleep(600)", timeout=1)


@pytest.mark.parametrize("simulator", ["icarus", "verilator"])
def test_several_files_and_a_waveform_of_a_failure(simulator, tmp_path, monkeypatch):
    texts = {
        "a b/part.v": "module inverter(input a, output inner); assign inner = ~a; endmodule",
        "c/part.v": '`include "one.vh"\nmodule chip(input a, output y);\n'
        "wire n; inverter first(a, n); assign y = n & `ONE; endmodule",
        "c/one.vh": "`define ONE 1'b1",
        "c/#2: spare (old).v": "module spare; endmodule",
    }
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    steps = "for a in 0, 1:\n  dut.a.value = a; await Timer(5); assert dut.y.value == 1 - a"
    bench = f"async def inverts(dut):\n {steps}\n@cocotb.test\nasync def fails(dut):\n assert 0"
    (tmp_path / "chip_bench.py").write_text(HEADER + bench)
    monkeypatch.syspath_prepend(tmp_path)
    files, waveform = [tmp_path / name for name in texts], tmp_path / "my run.vcd"
    with pytest.raises(AssertionError, match="seed 0: fails failed"):
        run_bench("chip_bench", files, simulator=simulator, top="chip", vcd=waveform)
    code = re.search(r"\$var wire +1 (\S+) inner", waveform.read_text())[1]
    assert re.findall(rf"^([01]){re.escape(code)}$", waveform.read_text(), re.M)[-2:] == ["1", "0"]


def test_two_headers_of_one_name_are_refused(tmp_path):
    files = [tmp_path / "top.v", tmp_path / "sizes.vh", tmp_path / "other" / "sizes.vh"]
    files[2].parent.mkdir()
    for n, file in enumerate(files):
        file.write_text(f"`define SIZE {n}\n")
    with pytest.raises(ValueError, match=r"two headers that differ are called sizes\.vh"):
        run_bench("bench", files, simulator="icarus")


def test_a_waveform_never_takes_the_place_of_a_source(run, tmp_path):
    [verilog] = tmp_path.glob("*/inverter.v")
    with pytest.raises(ValueError, match="would overwrite the source"):
        run("", vcd=verilog)
    assert "module inverter" in verilog.read_text()


def test_an_unknown_simulator_is_named(run):
    with pytest.raises(ValueError, match="verilator or icarus, not 'questa'"):
        run("", simulator="questa")


def test_opening_outside_a_bench_says_what_to_do():
    with pytest.raises(tm.DeviceNotFound, match="no cocotb bench to open"):
        tm.open("cocotb")
