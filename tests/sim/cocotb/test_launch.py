"""What the cocotb helpers say when a bench fails or is misused."""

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


def test_an_unknown_simulator_is_named(run):
    with pytest.raises(ValueError, match="verilator or icarus, not 'questa'"):
        run("", simulator="questa")


def test_opening_outside_a_bench_says_what_to_do():
    with pytest.raises(tm.DeviceNotFound, match="no cocotb bench to open"):
        tm.open("cocotb")
