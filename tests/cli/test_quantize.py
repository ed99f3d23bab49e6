"""`tilemac quantize`."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import skimage
from PIL import Image

import tilemac as tm
from tests.frontends.onnx.graphs import Graph, expected, floats, operators

FACES = Path(__file__).parents[3] / "shared" / "models" / "faces_float.onnx"
COMMAND = "quantize", "m.onnx", "-o", "out.onnx", "--calibration"


@pytest.fixture
def model(rng, tmp_path, monkeypatch):
    """An old exporter's classifier, with a second head that is decoded as a detector's is."""
    monkeypatch.chdir(tmp_path)
    graph = Graph(9)
    x = graph.Conv(graph.input(floats(rng, 1, 3, 8, 8)), floats(rng, 8, 3, 3, 3, scale=0.2))
    norm = rng.uniform(0.5, 1.5, (4, 8)).astype(np.float32)
    x = graph.Relu(graph.BatchNormalization(x, *norm))
    x = graph.Add(x, graph.Conv(x, floats(rng, 8, 8, 1, 1, scale=0.3)))
    x = graph.Flatten(graph.GlobalAveragePool(x))
    scores = graph.Softmax(graph.Gemm(x, floats(rng, 8, 5, scale=0.3), floats(rng, 5)))
    boxes = graph.Exp(graph.Mul(graph.MatMul(x, floats(rng, 8, 4)), np.float32(0.1)))
    made = graph.model(scores, boxes)
    for node in made.graph.node:
        node.name = ""
    onnx.save(made, "m.onnx")
    np.save("stack.npy", floats(rng, 40, 3, 8, 8))
    return made


def test_a_float_model_goes_to_the_device(cli, model, rng):
    run = cli(*COMMAND, "stack.npy", "--json")
    assert (run.status, run.err) == (0, "")
    result = json.loads(run.out)
    errors = [layer["error"] for layer in result["layers"]]
    assert errors == sorted(errors, reverse=True) and 0 < errors[-1] <= errors[0] < 0.05
    assert [layer["op"] for layer in result["layers"]].count("Conv") == 2
    assert (result["samples"], result["warnings"]) == (40, [])

    network = tm.load_model("out.onnx", device="model")
    assert [tuple(it.values()) for it in result["placement"]] == list(network.placement)
    edges = {"QuantizeLinear", "Transpose", "DequantizeLinear"}
    assert set(operators(network, "host")) == {*edges, "Mul", "Exp"}
    # The errors that it reports are those that the device then has.
    feeds = [{"x0": x[None]} for x in np.load("stack.npy")]
    ours, theirs = [network.run(it) for it in feeds], [expected(model, it) for it in feeds]
    for output in result["outputs"]:
        got, exact = (np.array([it[output["name"]] for it in runs]) for runs in (ours, theirs))
        error = np.linalg.norm(got - exact) / np.linalg.norm(exact)
        assert error == pytest.approx(output["error"], rel=0.1)


def test_images_in_a_folder_and_after_it_are_too_few(cli, model, rng):
    Path("photos").mkdir()
    for name in "photos/a.png", "photos/b.png", "c.png":
        Image.fromarray(rng.integers(0, 256, (12, 12, 3), np.uint8)).save(name)
    shutil.copy("c.png", "same.png")
    run = cli(*COMMAND, "photos", "c.png", "same.png", "--mean", "127", "--std", "50")
    assert run.status == 0
    assert "warning: too little calibration data: 3 different samples" in run.err
    assert run.out.split()[:3] == ["layer", "op", "error"]
    assert "1 Exp" in run.out.partition("on the host:")[2]


def test_a_result_far_from_the_float_models(cli, model, rng):
    """One outlier takes all the input's range, and the weights ignore it."""
    graph, w, samples = Graph(), floats(rng, 6, 4), floats(rng, 40, 6)
    w[0], samples[:, 0] = 0, 1e4
    graph.MatMul(graph.input(samples, ["batch", 6]), w)
    onnx.save(graph.model(), "m.onnx")
    np.savez("samples.npz", x0=samples)
    run = cli(*COMMAND, "samples.npz")
    assert run.status == 0 and "too little" not in run.err
    assert "the output 'MatMul_0' is far from the float model's" in run.err


def test_folders_of_classes_are_read_whole_and_kept(cli, model, rng):
    for name in "a.png", "cats/b.png", "cats/big/c.png", ".thumbnails/d.png":
        (path := Path("photos", name)).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (12, 12, 3), np.uint8)).save(path)
    Path("photos/Thumbs.db").write_bytes(bytes(100))
    assert json.loads(cli(*COMMAND, "photos", "--json").out)["samples"] == 3
    run = cli("quantize", "m.onnx", "-o", "photos/a.png", "--calibration", "photos")
    assert run.status == 1 and "would overwrite the input" in run.err


@pytest.mark.parametrize("count", [1, 3])
def test_the_rows_of_a_fixed_first_axis_are_not_samples(cli, model, rng, count):
    graph = Graph()
    graph.MatMul(graph.input(floats(rng, 49, 10)), floats(rng, 10, 3))
    onnx.save(graph.model(), "m.onnx")
    np.save("stack.npy", floats(rng, 49 * count, 10))
    assert f"too little calibration data: {count} different" in cli(*COMMAND, "stack.npy").err


def gemm(shape, **options):
    return lambda g, x, w: [g.Gemm(x, w, np.full(shape, 3, np.float32), **options)]


def masked(value):
    mask = np.triu(np.full((4, 6), value, np.float32), 2)
    return lambda g, x, w: [g.MatMul(g.Softmax(g.Add(g.Gemm(x, w, w[0]), mask)), w)]


def padded(g, x, w):
    wide = g.Pad(g.MatMul(x, w), np.int64([0, 1, 0, 0]), np.float32(-np.inf))
    return [g.MatMul(g.Softmax(wide), np.vstack([w, w[:1]]))]


AWKWARD = {
    "beta": gemm(6, beta=-2.0, transB=1),
    "a row for a bias": gemm((1, 6)),
    "a scalar for a bias": gemm((), beta=0.5),
    "a matrix for a bias": gemm((4, 6), beta=2.0),
    "an output before a Relu": lambda g, x, w: [y := g.MatMul(x, w), g.MatMul(g.Relu(y), w)],
    "a Clip above zero": lambda g, x, w: [g.MatMul(g.Clip(g.MatMul(x, w), np.float32(1)), w)],
    "a mask": masked(-1e4),
    "an infinite mask": masked(-np.inf),
    "infinite padding": padded,
}


@pytest.mark.parametrize("form", AWKWARD)
def test_forms_that_onnxruntimes_quantiser_spoils(cli, model, rng, form):
    graph, samples = Graph(), floats(rng, 32, 4, 6)
    made = graph.model(*AWKWARD[form](graph, graph.input(samples[0]), floats(rng, 6, 6, scale=0.4)))
    onnx.save(made, "m.onnx")
    np.save("stack.npy", samples)
    run = cli(*COMMAND, "stack.npy")
    assert (run.status, run.err) == (0, "")
    ours = tm.load_model("out.onnx", device="model").run(graph.feeds)
    for name, exact in expected(made, graph.feeds).items():
        assert np.linalg.norm(ours[name] - exact) < 0.04 * np.linalg.norm(exact)


def doubles(cli):
    graph = Graph()
    graph.MatMul(graph.input(np.zeros((1, 3, 8, 8))), np.eye(8))
    onnx.save(graph.model(dtype=np.float64), "m.onnx")


def roots_of_negatives(cli):
    graph = Graph()
    graph.MatMul(graph.Sqrt(graph.input(np.zeros((1, 3, 8, 8), "f4"))), np.eye(8, dtype="f4"))
    onnx.save(graph.model(), "m.onnx")


def no_product(cli):
    graph = Graph()
    graph.Relu(graph.input(np.zeros((1, 3, 8, 8), np.float32)))
    onnx.save(graph.model(), "m.onnx")


def quantised_already(cli):
    assert cli("quantize", "m.onnx", "-o", "q.onnx", "--calibration", "stack.npy").status == 0
    shutil.move("q.onnx", "m.onnx")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (no_product, "m.onnx has no convolution or matrix product"),
        (quantised_already, "m.onnx is quantised already"),
        (doubles, "MatMul 'MatMul_0' of m.onnx is in float64"),
        (roots_of_negatives, "MatMul 'MatMul_1' of m.onnx gives NaN or an infinity for sample 1"),
        (lambda cli: np.save("stack.npy", np.zeros((4, 3, 8, 9), "f4")), "must have shape"),
        (lambda cli: np.save("stack.npy", np.zeros((0, 3, 8, 8), "f4")), "have 0 samples"),
        (lambda cli: np.save("stack.npy", np.full((4, 3, 8, 8), np.nan, "f4")), "holds NaN"),
        (lambda cli: Path("stack.npy").unlink(), "stack.npy: No such file"),
    ],
    ids=["no product", "quantised", "float64", "NaN inside", "shape", "empty", "NaN", "absent"],
)
def test_what_cannot_be_quantised_loses_nothing(cli, model, spoil, message):
    spoil(cli)
    Path("out.onnx").write_text("precious")
    run = cli(*COMMAND, "stack.npy")
    assert (run.status, run.out) == (1, "")
    assert message in run.err
    assert Path("out.onnx").read_text() == "precious"


def test_the_model_is_not_overwritten(cli, model):
    run = cli("quantize", "m.onnx", "-o", "m.onnx", "--calibration", "stack.npy")
    assert run.status == 1 and "would overwrite the input" in run.err


def overlap(a, b):
    """The intersection of two boxes over their union."""
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def faces(outputs):
    """By the detector's own thresholds."""
    scores, found = outputs["scores"][0, :, 1], []
    for box in outputs["boxes"][0, np.argsort(-scores)[: np.count_nonzero(scores > 0.7)]]:
        if all(overlap(box, other) < 0.3 for other in found):
            found.append(box)
    return found


@pytest.mark.models
@pytest.mark.skipif(not FACES.exists(), reason="faces_float.onnx is not in ../shared/models")
def test_the_face_detector_finds_the_same_faces(cli, tmp_path):
    """The photograph, of Eileen Collins, is NASA's. It is not among the calibration's."""
    folder = Path(skimage.__file__).parent / "data"
    names = "camera.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg"
    options = "--mean", "127", "--std", "128", "-o", tmp_path / "int8.onnx"
    assert (
        cli("quantize", FACES, *options, "--calibration", *(folder / it for it in names)).status
        == 0
    )
    network = tm.load_model(tmp_path / "int8.onnx", device="model")
    assert operators(network, "device").count("Conv") == 42

    portrait = Image.open(folder / "astronaut.png").crop((100, 0, 356, 384))
    pair = np.hstack([portrait, np.fliplr(portrait)])
    pixels = np.asarray(Image.fromarray(pair).resize((320, 240)), np.float32)
    feeds = {"input": (pixels.transpose(2, 0, 1)[None] - 127) / 128}
    ours, theirs = faces(network.run(feeds)), faces(expected(onnx.load(FACES), feeds))
    assert len(ours) == len(theirs) == 2
    assert all(max(overlap(box, other) for other in ours) > 0.85 for box in theirs)
