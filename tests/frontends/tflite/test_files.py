"""Files that are odd, damaged or unsupported."""

import sys
import warnings

import numpy as np
import pytest

import tilemac as tm
from tilemac.loading import read_model

from .builder import litert
from .networks import squeeze_and_excite


def test_every_node_that_cannot_run_is_named_at_once(build, save):
    x = build.input((1, 4, 4, 2))
    y = build.operator("SIN", [build.conv(x, 2)], build.tensor(x.shape, dtype="float32"))
    y = build.conv(build.operator("QUANTIZE", [y], build.like(x, x.shape)), 2, activation="TANH")
    custom = build.operator("CUSTOM", [y], build.tensor(x.shape, dtype="float32"))
    build.model.operatorCodes[-1].customCode = "TFLite_Detection_PostProcess"
    with pytest.raises(tm.CompileError) as caught:
        tm.load_model(save(build.finish(custom)), device="model")
    first, by_litert, *lines = str(caught.value).splitlines()
    assert first.endswith("model.tflite has 3 nodes that neither the device nor the host can run:")
    assert by_litert.startswith("  SIN 't4': LiteRT refuses it: ")
    assert lines == [
        "  CONV_2D 't8': its fused activation is TANH",
        "  CUSTOM:TFLite_Detection_PostProcess 't9': custom operators are not supported",
    ]


def test_a_file_cut_anywhere_is_called_truncated(build, save):
    data = build.finish(build.conv(build.input((1, 4, 4, 2)), 3))
    for length in range(1, len(data) - 4, 3):
        with pytest.raises(ValueError, match=r"model\.tflite is truncated"):
            read_model(save(data[:length]))


def test_damage_anywhere_is_reported_or_harmless(build, save, rng):
    data = build.finish(squeeze_and_excite(build))
    # The weights could be anything, so they are spared.
    structure = bytearray(data)
    for buffer in build.model.buffers[1:]:
        if len(buffer.data) > 20:
            structure = structure.replace(buffer.data.tobytes(), b"\xa5" * len(buffer.data))
    refused = 0
    for place in rng.choice(np.flatnonzero(np.array(structure) != 0xA5), 250):
        damaged = bytearray(data)
        damaged[place] = rng.choice([0, 1, 2, 0x7F, 0x80, 0xFF])
        path = save(damaged)
        try:
            with warnings.catch_warnings(action="error"):
                read_model(path)
        except (ValueError, tm.CompileError) as error:
            assert str(error).startswith(str(path))
            refused += 1
    assert refused > 50


def test_names_that_are_missing_or_repeated(build, save, device):
    x = build.input((1, 5, 5, 2))
    y = build.conv(build.conv(build.conv(x, 4), 4), 4)
    [expected] = litert(build.finish(y), build.samples).values()
    for number, tensor in enumerate(build.graph.tensors):
        tensor.name = None if number % 2 else "same"
    network = tm.load_model(save(build.finish(y)), device=device)
    [result] = network.run({"same": build.samples["t0"]}).values()
    assert np.array_equal(result, expected)


def test_shapes_follow_from_the_inputs_as_they_do_in_litert(build, same_as_litert):
    y = build.dense(build.conv(build.input((3, 5, 5, 2)), 4), 6)
    for operator in build.graph.operators:
        build.graph.tensors[operator.outputs[0]].shape = [1]
    assert same_as_litert(build, y).outputs[0].shape == (75, 6)


def test_outputs_that_are_an_input_a_constant_or_used_again(build, same_as_litert):
    x, constant = build.input((4, 6)), build.constant((4, 6))
    y = build.dense(x, 6)
    z = build.binary("ADD", build.through_floats(y), y)
    same_as_litert(build, x, constant, y, z, host=["DEQUANTIZE", "QUANTIZE"])


def test_nan_has_no_integer(build, save, device):
    x = build.input((2,), dtype="float32")
    steps = build.operator("QUANTIZE", [x], build.tensor(x.shape, 0.1))
    network = tm.load_model(save(build.finish(steps)), device=device)
    assert network.run({"t0": [np.inf, -3e38]})["t1"].tolist() == [127, -128]
    with pytest.raises(ValueError, match="holds NaN"):
        network.run({"t0": [1, np.nan]})


def test_a_float_softmax(build, save, device):
    x = build.input((50, 9), dtype="float32")
    y = build.operator("SOFTMAX", [x], build.tensor(x.shape, dtype="float32"), "Softmax", beta=0.8)
    [layer] = tm.load_model(save(build.finish(y)), device=device)._runner.check(build.samples)
    assert layer.elements == 450
    assert layer.largest < 1e-6


def test_without_a_vector_unit(build, save):
    path = save(build.finish(build.dense(build.input((1, 4)), 4)))
    with tm.open("model", config=tm.Config(lanes=0)) as device:
        with pytest.raises(
            tm.CompileError, match=r"no vector unit .*lanes=0.*FULLY_CONNECTED 't3'"
        ):
            tm.load_model(path, device=device)


def test_without_the_extras(build, save, device, monkeypatch):
    path = save(build.finish(build.dense(build.input((1, 4)), 4)))
    network = tm.load_model(path, device=device)
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    with pytest.raises(tm.ToolchainError, match=r"pip install '\.\[check\]'"):
        network._runner.check(build.samples)
    monkeypatch.setitem(sys.modules, "tflite", None)
    for module in "importer", "flatbuffer":
        monkeypatch.delitem(sys.modules, f"tilemac.frontends.tflite.{module}")
        monkeypatch.delattr(f"tilemac.frontends.tflite.{module}")
    with pytest.raises(tm.ToolchainError, match=r"package tflite.*pip install '\.\[tflite\]'"):
        tm.load_model(path, device=device)
