"""The exported C on the exported Verilog, under the sanitisers, with RAMs that start as noise."""

import json
import re
import shutil

import numpy as np
import onnx
import pytest

import tilemac as tm
from tests.frontends.onnx import graphs
from tests.frontends.onnx.test_layouts import exact_weights
from tests.frontends.tflite.builder import Builder, litert_runs
from tests.frontends.tflite.test_movement import arg
from tests.frontends.tflite.test_state import streaming
from tilemac.compiler.graph import schedule

from .toolchain import HERE, fusesoc

CHECKS = re.findall(r"^ +CHECK\((\w+)\);", (HERE / "driver_checks.c").read_text(), re.M)


def test_fusesoc_lints_it(exported, tmp_path):
    assert "Verilator" in (log := fusesoc(exported, "lint", tmp_path))
    assert "%Warning" not in log


def test_fusesoc_boots_it_and_it_multiplies_after_a_fault(simulator):
    product = "8 x 4 x 4: 0 of 32 sums are wrong\n"
    fault = "a write outside the window: result -9, cause 5 at command 3\n"
    assert f"{product}{fault}{product}PASSED\n" in simulator.log
    assert "warning:" not in simulator.log


def test_the_example_is_clean_c(simulator, tmp_path):
    example = simulator.exported / "examples" / "tilemac_matmul.c"
    assert simulator.program(tmp_path, example)().endswith("PASSED\n")


@pytest.fixture(scope="module")
def checks(simulator, tmp_path_factory):
    return simulator.program(tmp_path_factory.mktemp("checks"), HERE / "driver_checks.c")


@pytest.mark.parametrize("name", CHECKS)
def test_the_driver(checks, name):
    assert checks(name) == "passed\n"


@pytest.fixture
def from_c(simulator, cli, tmp_path):
    """Compiles a model to C, and asserts that its runs on the RTL give the `wanted` bytes."""

    def check(model, runs, wanted, *defines, sources=(), kept=None):
        done = cli(
            "compile", model, "--config=tiny", "--emit=c", "--name=net", "-o", tmp_path, "--json"
        )
        assert done.status == 0, done.err
        net = json.loads(done.out)
        if kept:
            shutil.copytree(kept, tmp_path, dirs_exist_ok=True)
        tensors = [f"in[{n}]" for n in range(len(net["inputs"]))]
        tensors += [f"out[{n}]" for n in range(len(net["outputs"]))]
        options = [f"-D{it}" for it in (*defines, f"TENSORS={','.join(tensors)}")]
        sources = [HERE / "run_model.c", tmp_path / "net.c", *sources]
        given = [inputs[port["name"]].tobytes() for inputs in runs for port in net["inputs"]]
        (tmp_path / "inputs.bin").write_bytes(b"".join(given))
        simulator.program(tmp_path, *sources, options=options)()
        with (tmp_path / "outputs.bin").open("rb") as file:
            for outputs in wanted:
                for port in net["outputs"]:
                    theirs = outputs[port["name"]]
                    ours = np.frombuffer(file.read(theirs.nbytes), theirs.dtype)
                    np.testing.assert_array_equal(ours.reshape(port["shape"]), theirs, strict=True)
                    assert len(np.unique(ours)) > 1
            assert not file.read()
        return net

    return check


def saved(build, folder, *outputs, runs):
    """The model's file, and some inputs for it."""
    (folder / "model.tflite").write_bytes(build.finish(*outputs))
    ports = build.samples.items()
    inputs = [{n: build.random(x.shape, x.dtype.name) for n, x in ports} for _ in range(runs)]
    return folder / "model.tflite", inputs


def test_softmax_and_int64_indices_in_several_submissions(from_c, rng, tmp_path, monkeypatch):
    build = Builder(rng)
    x = build.conv(build.input((1, 5, 5, 3)), 6, activation="RELU")
    x = build.dense(build.binary("ADD", x, build.input(x.shape)), 7, depth=30)
    outputs = build.softmax(x), arg(build, "ARG_MAX", x, 1)
    model, runs = saved(build, tmp_path, *outputs, runs=2)
    monkeypatch.setattr(schedule, "MAX_COMMANDS", 150)
    net = from_c(model, runs, litert_runs(model.read_bytes(), runs), "IN_PLACE")
    assert [port["dtype"] for port in net["outputs"]] == ["int8", "int64"]
    assert ".part_count = 1," not in (tmp_path / "net.c").read_text()


def test_state_survives_every_failure_until_a_reset(from_c, cli, rng, tmp_path):
    build = Builder(rng)
    model, runs = saved(build, tmp_path, *streaming(build, 2), runs=6)
    other = cli(
        "compile", model, "--config=tiny,cols=8", "--emit=c", "--name=other", "-o", tmp_path
    )
    assert other.status == 0
    wanted = [
        *litert_runs(model.read_bytes(), runs[:4]),
        *litert_runs(model.read_bytes(), runs[4:]),
    ]
    net = from_c(model, runs, wanted, "MISUSE", "RESET_EVERY=4", sources=[tmp_path / "other.c"])
    assert net["has_state"]


def test_c_of_format_1_still_runs(from_c, rng):
    """Those files are as tilemac first wrote them. Never write them again."""
    model = HERE / "format_1" / "model.tflite"
    runs = [{"t0": rng.integers(-128, 128, (1, 1, 6), np.int8)} for _ in range(3)]
    wanted = litert_runs(model.read_bytes(), runs)
    from_c(model, runs, wanted, "RESET_EVERY=3", kept=model.parent)


def awkward_floats(rng, shape, scale):
    """Ties, their neighbours, and values far out of range."""
    ties = np.float32(scale) * (rng.integers(-140, 140, shape).astype(np.float32) + np.float32(0.5))
    values = np.nextafter(ties, ties * rng.choice(np.float32([0, 1, 1, 2]), shape))
    values.flat[:4] = 0, 1e6, -1e6, scale * 0.49999997
    return values


def test_the_helpers_stand_for_tflites_float_edges(from_c, rng, tmp_path):
    build = Builder(rng, "uint8")
    floats = build.input((6, 20), dtype="float32")
    x = build.operator("QUANTIZE", [floats], build.tensor(floats.shape, 0.25))
    # A sum could hide a step of one, and a transpose cannot.
    moved = build.operator("TRANSPOSE", [x, build.integers([1, 0])], build.like(x, (20, 6)))
    outputs = [
        build.operator("DEQUANTIZE", [it], build.tensor(it.shape, dtype="float32"))
        for it in (moved, build.dense(x, 5))
    ]
    model, _ = saved(build, tmp_path, *outputs, runs=0)
    runs = [{"t0": awkward_floats(rng, floats.shape, 0.25)}]
    net = from_c(model, runs, litert_runs(model.read_bytes(), runs), "REAL")
    port = {"name": "t0", "shape": [6, 20], "dtype": "uint8", "scale": 0.25, "zero_point": x.zero}
    assert net["inputs"] == [port]


def test_a_saved_onnx_model_keeps_its_order_of_axes_and_its_rounding(from_c, cli, rng, tmp_path):
    graph = graphs.Graph()
    x = graph.rounded(graph.input(awkward_floats(rng, (1, 3, 5, 4), 0.5)), 0.5)
    pooled = graph.rounded(graph.MaxPool(x, kernel_shape=[1, 2]), 0.5)
    y = graph.rounded(graph.Conv(x, exact_weights(graph, rng, 6, 3, 3, 3)), 2)
    onnx.save(model := graph.model(pooled, y), tmp_path / "model.onnx")
    assert cli("compile", tmp_path / "model.onnx", "-o", tmp_path / "model.tmc").status == 0
    on_host = graphs.operators(tm.load_program(tmp_path / "model.tmc", device="model"), "host")
    assert on_host.count("Transpose") == 3
    from_c(tmp_path / "model.tmc", [graph.feeds], [graphs.expected(model, graph.feeds)], "REAL")
