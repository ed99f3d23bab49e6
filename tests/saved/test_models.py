"""Saving a model, and running it."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save

import tilemac as tm
from tests.frontends.tflite.builder import Builder, litert
from tests.saved.samples import IMAGE, MODEL, every_kind_of_node
from tilemac.compiler.graph.schedule import Schedule
from tilemac.saved import archive

#: What LiteRT's reference kernels gave for the model that the pinned file was made from.
PINNED = [[100, -128, 35, -36, -25, -16, 127, -128, -84, -19], [13, 48, 26, -27]]


def run(network):
    return [y.ravel().tolist() for y in network.run({network.inputs[0].name: IMAGE}).values()]


def test_one_file_gives_the_frameworks_bytes_on_three_sizes(compile, devices, rng):
    data = every_kind_of_node(build := Builder(rng))
    Path("net.tflite").write_bytes(data)
    path, expected = compile("net.tflite", "--config=default"), litert(data, build.samples)
    for name, device in devices.items():
        network = tm.load_program(path, device=device)
        assert network.precompiled == (name == "default")
        assert network.placement == tm.load_model("net.tflite", device=device).placement
        np.testing.assert_equal(network.run(build.samples), expected)


def test_version_1_still_runs(devices):
    for device in devices.values():
        assert run(tm.load_program(MODEL, device=device)) == PINNED


def test_matching_commands_need_no_compiler(compile, devices, monkeypatch):
    path = compile(MODEL, "--config=large")
    monkeypatch.delattr(Schedule, "compile")
    assert run(tm.load_program(path, device=devices["large"])) == PINNED


def with_first_slot(folder, **changes):
    model = archive.read(MODEL)
    [build] = model.builds
    [first], *rest = build.graphs
    slots = first.slots[0]._replace(**changes), *first.slots[1:]
    graphs = (dataclasses.replace(first, slots=slots),), *rest
    changed = dataclasses.replace(model, builds=(dataclasses.replace(build, graphs=graphs),))
    with (folder / "changed.tmc").open("wb") as file:
        archive.write(changed, file)
    return folder / "changed.tmc"


def test_commands_for_other_tensors_are_passed_over(devices, tmp_path):
    assert tm.load_program(with_first_slot(tmp_path), device=devices["tiny"]).precompiled
    network = tm.load_program(with_first_slot(tmp_path, name="other"), device=devices["tiny"])
    assert not network.precompiled and run(network) == PINNED


def test_a_slot_outside_the_arena_is_refused(devices, tmp_path):
    with pytest.raises(ValueError, match="a saved slot reaches outside the arena"):
        tm.load_program(with_first_slot(tmp_path, offset=4096), device=devices["tiny"])


def test_the_command_line_runs_and_lists_a_saved_model(cli, tmp_path):
    np.save(tmp_path / "x.npy", IMAGE)
    ran = cli("run", MODEL, tmp_path / "x.npy", "--device=model", "-o", tmp_path / "y.npz")
    assert ran.status == 0, ran.err
    assert [y.ravel().tolist() for y in np.load(tmp_path / "y.npz").values()] == PINNED
    assert "host SOFTMAX" in cli("disasm", MODEL).out
    assert "# Submission 2 of 2" in cli("disasm", MODEL, "--config=tiny").out


def save_onnx(nodes, type, **constants):
    x, y = (helper.make_tensor_value_info(name, type, ["batch", None]) for name in "xy")
    x.type.tensor_type.shape.dim[1].dim_value = 5
    values = [numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    graph = helper.make_graph(nodes, "net", [x], [y], values)
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), "net.onnx")


def test_a_float_onnx_model_keeps_its_open_size(compile, devices, rng):
    w, x = rng.standard_normal((5, 3), np.float32), rng.standard_normal((4, 5), np.float32)
    nodes = [helper.make_node("MatMul", ["x", "w"], ["h"]), helper.make_node("Tanh", ["h"], ["y"])]
    save_onnx(nodes, TensorProto.FLOAT, w=w)
    network = tm.load_program(compile("net.onnx"), device=devices["tiny"])
    assert [step.where for step in network.placement] == ["device", "host"]
    np.testing.assert_allclose(network.run({"x": x})["y"], np.tanh(x @ w), atol=1e-5)


def test_a_quantised_model_needs_its_open_size(compile, cli, devices, rng):
    w, x = rng.integers(-9, 9, (5, 3), np.int8), rng.integers(-3, 3, (2, 5), np.int8)
    node = helper.make_node("QLinearMatMul", ["x", "s", "z", "w", "s", "z", "s", "z"], ["y"])
    save_onnx([node], TensorProto.INT8, w=w, s=np.float32(1), z=np.int8(0))
    assert "as in --arg x=1x5" in cli("compile", "net.onnx", "-o", "out.tmc").err
    assert "must have shape" in cli("compile", "net.onnx", "--arg=x=2x6", "-o", "out.tmc").err
    network = tm.load_program(compile("net.onnx", "--arg=x=2x5"), device=devices["tiny"])
    assert np.array_equal(network.run({"x": x})["y"], x @ w)
    with pytest.raises(ValueError, match=r"must have shape \(2, 5\)"):
        network.run({"x": x[:1]})
