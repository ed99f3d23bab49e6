"""`tilemac run`, and the example."""

import dataclasses
import json
import runpy
import sys

import numpy as np
import pytest

from tilemac.frontends.tflite import converters, elementwise

from .builder import litert

MODEL = ("--device", "model")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def classifier(build, folder):
    """Writes m.tflite, a.dat and b.npy, and gives LiteRT's output for each input."""
    x = build.conv(build.input((1, 6, 6, 3)), 8, activation="RELU")
    x = build.binary("ADD", x, build.conv(x, 8))
    build.graph.tensors[x.index].name = "sum\x1b[2J[bold]"
    data = build.finish(build.softmax(build.dense(build.mean(x, [1, 2]), 5)))
    (folder / "m.tflite").write_bytes(data)
    a, b = build.random((2, 1, 6, 6, 3))
    a.tofile("a.dat")
    np.save("b.npy", np.asfortranarray(b))
    return [next(iter(litert(data, {"t0": x}).values())) for x in (a, b)]


def test_the_report_on_the_rtl(cli, classifier):
    run = cli("run", "m.tflite", "a.dat", "b.npy", "--check", "--json", "-o", "out.npy")
    assert run.status == 0
    result = json.loads(run.out)
    assert np.array_equal(np.load("out.npy"), classifier)
    for entry, expected in zip(result["runs"], classifier, strict=True):
        [output] = entry["outputs"].values()
        assert (output["values"], output["argmax"]) == (expected[0].tolist(), expected.argmax())
        assert entry["check"]["first_difference"] is None
        assert len(entry["check"]["layers"]) == 6

    layers, whole = result["layers"], result["runs"][0]["cost"]
    ops = [node["op"] for layer in layers for node in layer["nodes"]]
    assert ops == ["CONV_2D", "CONV_2D", "ADD", "MEAN", "FULLY_CONNECTED", "SOFTMAX"]
    assert {layer["where"] for layer in layers} == {"device"}
    costs = [layer["cost"] for layer in layers]
    assert sum(cost["macs"] for cost in costs) == whole["macs"] == 36 * 9 * 8 * (3 + 8) + 8 * 5
    assert max(cost["cycles"] for cost in costs) < whole["cycles"]


def test_the_text_marks_estimates_and_obeys_no_name(cli, classifier, build):
    lines = cli("run", "m.tflite", "t0=a.dat", "--check", *MODEL).out.splitlines()
    [whole] = [line for line in lines if line.startswith("whole model")]
    assert whole.split()[2].startswith("~")
    assert lines[-2].endswith(" ".join(map(str, classifier[0][0])))
    assert lines[-1] == "  against LiteRT's reference kernels, all 6 layers are equal"
    assert "CONV_2D" not in cli("run", "m.tflite", "a.dat", "--no-layers", *MODEL).out


def test_an_operator_of_several_layers_has_one_row(cli, build, folder):
    y = build.transpose_conv(build.input((1, 4, 4, 3)), 5, (3, 3), (2, 2))
    (folder / "m.tflite").write_bytes(build.finish(y))
    build.samples["t0"].tofile("x")
    [layer] = json.loads(cli("run", "m.tflite", "x", "--json").out)["layers"]
    cost = layer["cost"]
    assert cost["macs"] == 4 * 4 * 3 * 5 * 9
    assert cost["utilization"] == pytest.approx(cost["macs"] / 256 / cost["cycles"])


def test_check_names_the_first_layer_that_differs(cli, classifier, monkeypatch):
    def add_one_too_many(operator):
        [step] = elementwise.add(operator)
        [node] = step.nodes
        wrong = dataclasses.replace(node.arithmetic, output_offset=operator.output.zero + 1)
        return operator.on_device(dataclasses.replace(node, arithmetic=wrong))

    monkeypatch.setitem(converters.CONVERTERS, "ADD", add_one_too_many)
    run = cli("run", "m.tflite", "a.dat", "--check", *MODEL)
    assert run.status == 1
    assert r"ADD 'sum\x1b[2J[bold]' is the first layer that differs from LiteRT's" in run.out
    assert "of its 288 values, by up to 1 where 0 is allowed" in run.out
    assert "\x1b" not in run.out


@pytest.mark.parametrize(
    "arguments", [("a=b", "b"), ("t1=b", "t0=a=b"), ("t1=b", "a=b"), ("b", "t0=a=b")], ids=" ".join
)
def test_several_inputs_and_outputs(cli, build, folder, arguments):
    a, b = build.input((9,)), build.input((9,))
    difference, product = build.binary("SUB", a, b), build.binary("MUL", a, b)
    build.graph.tensors[product.index].name = "file"
    (folder / "m.tflite").write_bytes(data := build.finish(difference, product))
    build.samples["t0"].tofile("a=b")
    build.samples["t1"].tofile("b")
    assert "must end in .npz" in cli("run", "m.tflite", *arguments, "-o", "y.npy", *MODEL).err
    assert "one file for each input in each run, not 1" in cli("run", "m.tflite", "b", *MODEL).err
    assert cli("run", "m.tflite", *arguments, "-o", "y.NPZ", *MODEL).status == 0
    with np.load("y.NPZ") as saved:
        np.testing.assert_equal(dict(saved), litert(data, build.samples))


@pytest.mark.parametrize(
    ("argument", "contents", "message"),
    [
        ("x.dat", bytes(107), "its 107 bytes do not fit the input 't0': int8 of (1, 6, 6, 3)"),
        ("x.dat", b"version https://git-lfs.github.com/spec/v1\n", "x.dat is a Git LFS pointer"),
        ("x.npy", b"\x93NUMPY\x01", "x.npy has a truncated or damaged header"),
        ("x.npy", np.zeros((1, 6, 6, 3), "u1"), "x.npy: the input 't0' must be int8, not uint8"),
        ("x.npy", np.zeros((1, 3, 6, 6), "i1"), "must have shape (1, 6, 6, 3), not (1, 3, 6, 6)"),
        ("image=a.dat", None, "no input named 'image'; it takes 't0'"),
        ("absent.dat", None, "absent.dat: No such file"),
    ],
)
def test_a_bad_input_is_named_and_nothing_is_lost(
    cli, classifier, folder, argument, contents, message
):
    if isinstance(contents, bytes):
        (folder / argument).write_bytes(contents)
    elif contents is not None:
        np.save(argument, contents)
    (folder / "out.npy").write_text("precious")
    run = cli("run", "m.tflite", "a.dat", argument, "-o", "out.npy", *MODEL)
    assert (run.status, run.out) == (1, "")
    assert message in run.err
    assert (folder / "out.npy").read_text() == "precious"


@pytest.mark.parametrize(
    "contents",
    [
        b"ant\nbee\ncat \x1b[2J\ndog\neel\n\n",
        "ant\r\nbee\r\ncat \x1b[2J\r\ndog\r\neel".encode("utf-16"),
        b"\xef\xbb\xbf1  bee\n0  ant\n2: cat \x1b[2J\n3 dog\n4 eel\n",
        b"index,name\r\r\n4,eel\r\r\n0,ant\r\r\n1,bee\r\r\n2,cat \x1b[2J\r\r\n3,dog\r\r\n",
    ],
    ids=["plain", "utf-16", "numbered", "csv"],
)
def test_labels_name_the_best_classes(cli, classifier, folder, contents):
    (folder / "labels.txt").write_bytes(contents)
    arguments = "run", "m.tflite", "a.dat", "--labels", "labels.txt", "--no-layers", *MODEL
    names, scores = ["ant", "bee", "cat \x1b[2J", "dog", "eel"], (classifier[0][0] + 128.0) / 256
    best = sorted(range(5), key=lambda index: -scores[index])
    [output] = json.loads(cli(*arguments, "--json").out)["runs"][0]["outputs"].values()
    assert output["top"] == [[{"index": n, "label": names[n], "score": scores[n]} for n in best]]
    printed = cli(*arguments).out
    assert [line.split()[1] for line in printed.splitlines()[-5:]] == [names[n][:3] for n in best]
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"a\nb\nc\nd\n", "has 4 labels, and no output has a score for each"),
        (b"a\nb\nc\nd\ne\nf\n", "a first class for the background"),
        (b"\n \n", "has no labels"),
        (b"\x89PNG\xff", "is not UTF-8 text"),
    ],
)
def test_labels_that_do_not_fit(cli, classifier, folder, contents, message):
    (folder / "labels.txt").write_bytes(contents)
    run = cli("run", "m.tflite", "a.dat", "--labels", "labels.txt", *MODEL)
    assert (run.status, run.out) == (1, "")
    assert message in run.err


def test_streaming_is_a_plain_warning(cli, build, folder):
    x = build.input((1, 256))
    (folder / "m.tflite").write_bytes(build.finish(build.dense(build.dense(x, 256), 256)))
    build.samples["t0"].tofile("x")
    run = cli("run", "m.tflite", "x", "--check", "--device", "model?memory=96KiB")
    assert run.status == 0
    assert run.err.startswith("tilemac: warning: the model does not fit the 98,304 bytes of")


def test_an_onnx_model_with_an_open_batch(cli, folder, rng):
    import onnx

    text = """<ir_version: 8, opset_import: ["" : 17]>
        g (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}>
        { z = MatMul(x, w)  y = Log(z) }"""
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    np.array([[1, 0], [0, 0], [0, 1]], "<f4").tofile("x")
    run = cli("run", "m.onnx", "x", "--check", "--json", *MODEL)
    result = json.loads(run.out, parse_constant=pytest.fail)
    assert run.status == 0
    assert [layer["where"] for layer in result["layers"]] == ["device", "host"]
    y = result["runs"][0]["outputs"]["y"]
    assert y["shape"] == [3, 2]
    assert y["values"] == pytest.approx([0, np.log(2), "-inf", "-inf", np.log(3), np.log(4)])


def test_the_example(classifier, request, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", "m.tflite", "a.dat"])
    runpy.run_path(str(request.config.rootpath / "examples" / "tflite_classifier.py"))
    printed = capsys.readouterr().out
    assert "1 SOFTMAX\non the host: nothing" in printed
    assert f"a.dat: class {classifier[0].argmax()}" in printed
