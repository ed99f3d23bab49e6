"""`tilemac compile --emit c`: its names, its header and its refusals. test_on_rtl.py runs it."""

import json
import re

import numpy as np
import onnx
import pytest
from elftools.elf.elffile import ELFFile

import tilemac as tm
from tests.frontends.onnx import graphs
from tests.frontends.tflite.builder import Builder
from tests.frontends.tflite.test_state import streaming
from tilemac.driver import Driver
from tilemac.loading import read_model
from tilemac.saved.models import save_model
from tilemac.tools.emit_c import edges, layout, source
from tilemac.transport import connect
from tilemac_build import BuildError
from tilemac_spec.config import PRESETS

from .toolchain import TARGETS, cross_compile

NAMES = ['"; int x; /*', "*/ #error", "a\\", "a\nb\r", "??/", "??)", "// %s", "é\u202e7", "\t\x017"]


@pytest.fixture
def build(rng):
    return Builder(rng)


@pytest.fixture
def emit(cli, tmp_path):
    def run(data, *options, file="model.tflite"):
        (tmp_path / file).write_bytes(data)
        given = options if any("--config" in it for it in options) else ("--config=tiny", *options)
        return cli("compile", tmp_path / file, "--emit=c", "-o", tmp_path / "c", *given)

    return run


def dense(build):
    return build.finish(build.dense(build.input((1, 8)), 4))


def test_names_from_the_file_stay_inside_their_strings(build, emit, exported, tmp_path):
    x = build.input((1, 8))
    outputs = [build.dense(x, 2 + n) for n in range(len(NAMES))]
    for name, output in zip(NAMES, outputs, strict=True):
        build.graph.tensors[output.index].name = name
    done = emit(build.finish(*outputs), file='9 lives"; ??\\ *é.tflite')
    assert done.status == 0 and "\u202e" not in done.out
    names = ' "|" '.join(f"MODEL_9_LIVES_OUTPUT_{n}_NAME" for n in range(len(NAMES)))
    (unit := tmp_path / "c" / "unit.c").write_text(
        '#include "model_9_lives.c"\n'
        f'const char names[] __attribute__((section(".names"))) = {names};\n'
    )
    with cross_compile(unit, "rv32i", exported, output=tmp_path / "unit.o").open("rb") as file:
        assert ELFFile(file).get_section_by_name(".names").data().decode() == "|".join(NAMES) + "\0"


@pytest.mark.parametrize(
    ("stem", "name"),
    [
        ("KWS-v2.int8", "kws_v2_int8"),
        ("tilemac", "model_tilemac"),
        ("tm_model", "model_tm_model"),
        ("stdint", "model_stdint"),
        ("__x__", "x"),
        ("模型", "model"),
        ("a" * 39 + "_b", "a" * 39),
    ],
)
def test_a_files_name_becomes_an_identifier(stem, name):
    assert source.name_for(stem) == source.check_name(name) == name


def test_a_streaming_model_and_the_helpers_build_for_every_target(build, emit, exported, tmp_path):
    assert emit(build.finish(*streaming(build, 1))).status == 0
    (unit := tmp_path / "c" / "unit.c").write_text(
        '#include "model.c"\n'
        "int both(const struct tm_tensor *t, float *x, void *q);\n"
        "int both(const struct tm_tensor *t, float *x, void *q)\n"
        "{ return tm_quantize(t, x, q) || tm_dequantize(t, q, x); }\n"
    )
    for target in TARGETS:
        cross_compile(unit, target, exported, output=tmp_path / "model.o")


def test_a_whole_program_is_under_4_kib_on_rv32i(build, emit, exported, tmp_path):
    assert emit(build.finish(*streaming(build, 1))).status == 0
    code = 0
    for unit in *exported.glob("*.c"), tmp_path / "c" / "model.c":
        with cross_compile(unit, "rv32i", exported, output=tmp_path / "unit.o").open("rb") as file:
            sections = ELFFile(file).iter_sections()
            code += sum(it["sh_size"] for it in sections if it.name.startswith(".text"))
    assert 1000 < code < 4096


def test_the_header_describes_each_port(build, emit, tmp_path):
    x = build.input((2, 8), 0.03, -7)
    result = json.loads(emit(build.finish(build.softmax(build.dense(x, 4))), "--json").out)
    macros = dict(re.findall(r"#define MODEL_(\w+) (.*)", (tmp_path / "c/model.h").read_text()))
    facts = ["TYPE", "RANK", "SHAPE", "ELEMENTS", "ZERO_POINT"]
    assert [macros[f"INPUT_0_{it}"] for it in facts] == ["TM_INT8", "2", "{2, 8}", "16", "(-7)"]
    assert [macros[f"OUTPUT_0_{it}"] for it in facts] == ["TM_INT8", "2", "{2, 4}", "8", "(-128)"]
    assert np.float32(macros["INPUT_0_SCALE"][:-1]) == np.float32(0.03)
    assert (int(macros["ARENA_BYTES"]), macros["HAS_STATE"]) == (result["arena_bytes"], "0")


def test_a_driver_of_another_format_refuses_it(build, emit, exported, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "FORMAT", source.FORMAT + 1)
    assert emit(dense(build)).status == 0
    with pytest.raises(BuildError, match="Compile the model again"):
        cross_compile(tmp_path / "c/model.c", "rv32i", exported, output=tmp_path / "model.o")


def test_host_steps_are_listed(build, emit, tmp_path):
    x = build.through_floats(build.dense(build.input((1, 8)), 4))
    done = emit(build.finish(build.dense(x, 3)))
    assert done.status == 1 and not (tmp_path / "c").exists()
    assert re.search(r"2 steps need a host.*\n  DEQUANTIZE 't4'\n  QUANTIZE 't5'\n", done.err)


def test_a_float_model_needs_the_lanes(emit, rng):
    graph = graphs.Graph()
    graph.Relu(
        graph.MatMul(graph.input(graphs.floats(rng, 2, 8), ["n", 8]), graphs.floats(rng, 8, 4))
    )
    data, file = onnx.ModelProto.SerializeToString(graph.model()), "model.onnx"
    assert "--arg x0=" in emit(data, "--config=transformer", "--precision=int8", file=file).err
    assert "MatMul 'MatMul_0': the host prepares" in emit(data, "--arg=x0=2x8", file=file).err
    options = "--arg=x0=2x8", "--precision=int8", "--json"
    assert "float_lanes" in emit(data, *options, file=file).err
    result = json.loads(emit(data, "--config=transformer", *options, file=file).out)
    ports = [(it["dtype"], it["shape"], it["scale"]) for it in result["inputs"] + result["outputs"]]
    assert ports == [("float32", [2, 8], None), ("float32", [2, 4], None)]


def assert_its_layout_runs(path, config, inputs, **precision):
    """On the reference model, which takes Configs whose RTL would be slow to build."""
    with tm.open("model", config=config) as device:
        wanted = tm.load_model(path, device=device, **precision).run(inputs)
    saved = save_model(read_model(path), {}, [], int8=bool(precision))
    model = edges.whole(saved, ties_to_even=False)
    placed = layout.lay_out(model, PRESETS[config])
    with Driver(connect("model", PRESETS[config])) as driver:
        image, arena = map(driver.context.allocate, (len(placed.image), placed.arena_bytes))
        image.write(placed.image)
        for edge in model.inputs:
            arena.write(inputs[edge.name].reshape(-1), placed.offsets[edge.tensor.name])
        for commands, count, constants in placed.parts:
            bases = {"arena": (arena, 0), "constants": (image, constants)}
            slots = [it and (bases[it[0]][0], bases[it[0]][1] + it[1]) for it in placed.slots[0]]
            driver.context.submit(placed.image[commands : commands + 64 * count], slots).wait()
        for edge in model.outputs:
            ours = np.empty_like(wanted[edge.name])
            arena.read(ours.reshape(-1), placed.offsets[edge.tensor.name])
            np.testing.assert_array_equal(ours, wanted[edge.name])
    assert len(model.outputs) == len(wanted)


def test_more_ports_than_slots(build, tmp_path):
    inputs = [build.input((1, 5 + n)) for n in range(9)]
    outputs = [build.dense(x, 4 + n) for n, x in enumerate(inputs)]
    (tmp_path / "model.tflite").write_bytes(build.finish(*outputs, inputs[2]))
    assert_its_layout_runs(tmp_path / "model.tflite", "tiny", build.samples)


def test_floats_on_the_lanes(rng, tmp_path):
    graph = graphs.Graph()
    x = graph.input(graphs.floats(rng, 3, 16))
    for _ in range(6):
        x = graph.Softmax(graph.MatMul(x, graphs.floats(rng, 16, 16)))
    onnx.save(graph.model(), tmp_path / "model.onnx")
    assert_its_layout_runs(tmp_path / "model.onnx", "transformer", graph.feeds, precision="int8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--config=tiny", "--config=default"], "needs one --config"),
        (["--config=tiny,lanes=0"], "needs the vector unit"),
        (["--emit=rust"], "takes only c, not 'rust'"),
        (["--name=a;b"], "such as a_b, and not 'a;b'"),
        (["--name=tilemac"], "such as model_tilemac"),
        (["--grid=2"], "is for a model"),
    ],
)
def test_bad_options(build, emit, options, message):
    assert message in emit(dense(build), *options).err


def test_ports_that_the_device_never_sees(build, emit):
    x, _ = build.input((1, 8)), build.input((1, 3))
    assert (
        "its input 't1': int8 of (1, 3) is never used" in emit(build.finish(build.dense(x, 4))).err
    )


def test_an_image_past_the_limit(build, emit, monkeypatch):
    monkeypatch.setattr(layout, "MOST_IMAGE_BYTES", 31)
    assert "its weights take 32 bytes, and the limit is 31" in emit(dense(build)).err


def test_it_replaces_only_its_own_files(build, emit, tmp_path):
    data = dense(build)
    assert emit(data).status == emit(data).status == 0
    (tmp_path / "c" / "main.c").write_text("int main;")
    assert "give another --name" in emit(data, file="main.tflite").err
    assert (tmp_path / "c" / "main.c").read_text() == "int main;"
