"""Host nodes: their sessions, their subgraphs, and the exceptions to onnxruntime."""

import json
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx.parser
import onnxruntime
import pytest

import tilemac as tm
from tilemac import onnx_backend
from tilemac.cli import main
from tilemac.frontends.network import runner_of

from .graphs import Graph, assert_agrees, expected, floats, integers, load, operators
from .sweep import one_node

pytestmark = pytest.mark.filterwarnings("ignore:the host, and not the device")
FACES = Path(__file__).parents[4] / "shared/models/faces_float.onnx"
#: The identity, which onnx's reference gets wrong before opset 14.
NORMALISED = "BatchNormalization<epsilon=0.0>({}, one, zero, zero, one)"


def parsed(text, opset=21):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g {text}')


def outputs(model, feeds, device):
    return onnx_backend.prepare(model, device).run(feeds)


@pytest.mark.parametrize(
    "body",
    [
        f"y = {NORMALISED.format('x')}",
        f"folded = {NORMALISED.format('c')} same = Sub(x, c) y = Add(folded, same)",
        f"y = If(yes) <then_branch = a () => (float[] u) {{ u = {NORMALISED.format('x')} }},"
        " else_branch = b () => (float[] v) { v = Neg(x) }>",
        "y = Loop(two, yes, x) <body = a (int64 n, bool go, float[] u) => (bool on, float[] v)"
        f" {{ on = Identity(go) v = {NORMALISED.format('u')} }}>",
        "z = Unsqueeze<axes=[0]>(x) s = Scan(z) <num_scan_inputs = 1, body = a (float[] u) =>"
        f" (float[] v) {{ v = {NORMALISED.format('u')} }}> y = Squeeze<axes=[0]>(s)",
    ],
    ids=["alone", "folded", "If", "Loop", "Scan"],
)
def test_the_reference_is_not_trusted_anywhere(body, device, tmp_path, capsys):
    constants = (
        "float[1] one={1}, float[1] zero={0}, float[2,1] c={10,30}, bool yes={1}, int64 two={2}"
    )
    model = parsed(f"(float[2,1] x) => (float[2,1] y) <{constants}> {{ {body} }}", opset=11)
    network = load(model, tmp_path, device)
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["compile", str(tmp_path / "model.onnx"), "-o", str(tmp_path / "saved.tmc")])
    for it in network, tm.load_program(tmp_path / "saved.tmc", device=device):
        assert it.run({"x": [[10.0], [30.0]]})["y"].tolist() == [[10], [30]]


@pytest.mark.skipif(not FACES.exists(), reason="the public model is not beside the checkout")
def test_a_public_model_of_an_old_opset(rng, device):
    network = tm.load_model(FACES, device=device)
    feeds = {port.name: floats(rng, *port.shape) for port in network.inputs}
    ours = network.run(feeds)
    for name, theirs in expected(onnx.load(FACES), feeds).items():
        np.testing.assert_allclose(ours[name], theirs, 0, 1e-4 * np.abs(theirs).max())


@pytest.mark.parametrize("opset", [13, 21, onnx.defs.onnx_opset_version()])
def test_neighbours_share_a_session(opset, rng, device, tmp_path, monkeypatch):
    graph = Graph(opset)
    x = graph.Tanh(graph.Neg(graph.input(floats(rng, 3, 4))))
    graph.Softmax(graph.Erf(graph.Relu(graph.MatMul(x, floats(rng, 4, 4)))))
    network, run, calls = (
        load(graph.model(), tmp_path, device),
        onnxruntime.InferenceSession.run,
        [],
    )
    monkeypatch.setattr(
        onnxruntime.InferenceSession, "run", lambda *it: calls.append(it) or run(*it)
    )
    network.run(graph.feeds)
    assert len(calls) == 2
    assert operators(network, "host") == ["Neg", "Tanh", "Relu", "Erf", "Softmax"]


def test_a_node_without_a_kernel_among_others(device):
    model = parsed("(int16[2] x) => (int16[2] y) { a = Neg(x) b = Max(a, x) y = Add(b, x) }")
    prepared = onnx_backend.prepare(model, device)
    for _ in range(2):
        assert prepared.run(np.int16([-3, 5]))["y"].tolist() == [0, 10]


def test_an_ngram_without_an_index_is_refused(device):
    def model(indexes):
        return parsed(
            '(int64[3] x) => (float[] y) { y = TfIdfVectorizer<mode="TF", min_gram_length=1,'
            "max_gram_length=2, max_skip_count=0, ngram_counts=[0,2], pool_int64s=[1,2,1,2],"
            f"ngram_indexes={indexes}>(x) }}"
        )

    assert outputs(model([0, 1, 2]), np.int64([1, 2, 2]), device)["y"].tolist() == [1, 2, 1]
    with pytest.raises(tm.CompileError, match="3 n-grams, and ngram_indexes has 2"):
        onnx_backend.prepare(model([0, 1]), device)


def test_a_node_that_nothing_can_run_is_refused_at_load(device):
    model = parsed("(uint16[2] x) => (uint16[2] y, uint16[2] z) { y = Sigmoid2(x) z = Abs(x) }")
    with pytest.raises(tm.CompileError, match="Sigmoid2 'y': it is not an operator of opset 21"):
        onnx_backend.prepare(model, device)
    model = parsed(
        "(uint32[n] x) => (uint32[1] y, uint32[1] z) { y = ReduceL1(x) z = ReduceL2(x) }"
    )
    with pytest.raises(tm.CompileError, match=r"(?s)2 nodes.*ReduceL2 'z': .* on tensor\(uint32\)"):
        onnx_backend.prepare(model, device)
    branch = "() => (float[] u) { u = Invented(x) }"
    text = f"{{ y = If(c) <then_branch = a {branch}, else_branch = b {branch}> }}"
    with pytest.raises(tm.CompileError, match="If 'y': its 'Invented' node 'u' is not"):
        onnx_backend.prepare(parsed(f"(float[2] x, bool c) => (float[2] y) {text}"), device)


def test_doubles_that_are_computed_in_float32_say_so(rng, device):
    model, feeds = one_node("LRN", 13, [rng.normal(size=(1, 3, 2, 2))], size=3)
    with pytest.warns(UserWarning, match="no float64 kernel for LRN"):
        assert outputs(model, feeds, device)[0].dtype == np.float64


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int32])
def test_quantising_saturates(dtype, device):
    top = 2**31 - 1 if dtype is np.int32 else np.inf
    inputs = [np.array([top, 60000, 3, -60000, -top], dtype), np.float32(2**-20), np.int8(-5)]
    (y,) = outputs(*one_node("QuantizeLinear", 23, inputs), device)
    assert y.tolist() == [127, 127, 127, -128, -128]


CONTROL_FLOW = {
    "If": "y = If(c) <then_branch = a () => (float[] u) { u = LogSoftmax(x) },"
    " else_branch = b () => (float[] v) <float k = {3}> { v = Mul(x, k) }> z = Neg(y)",
    "Loop": "y, z = Loop(n, c, x) <body = a (int64 i, bool go, float[] u) =>"
    " (bool on, float[] v, float[3,4] each) <int64 last = {2}>"
    " { on = Less(i, last) each = LogSoftmax(u) v = Add(each, x) }>",
    "Scan": "first = ReduceMax<axes=[1], keepdims=0>(x) y, z = Scan(first, x) <num_scan_inputs = 1,"
    " scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [-1],"
    " scan_output_directions = [1], body = a (float[3] u, float[3] item) =>"
    " (float[3] v, float[3] each) { each = LogSoftmax(u) v = Add(each, item) }>",
    "sequence": "none = SequenceEmpty<dtype=7>() p = LogSoftmax(x)"
    " all = Loop(n, c, none) <body = a (int64 i, bool go, seq(int64[]) u) =>"
    " (bool on, seq(int64[]) v) { on = Identity(go) q = LogSoftmax(p) w = ArgMax(q)"
    " v = SequenceInsert(u, w) }> m = SequenceLength(all) y = Cast<to=1>(m) z = Neg(p)",
}


@pytest.mark.parametrize("inner", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("kind", CONTROL_FLOW)
def test_control_flow(kind, inner, rng, device):
    """A LogSoftmax uses the reference, so Python must run the node around it."""
    body = CONTROL_FLOW[kind].replace("LogSoftmax", inner)
    model = parsed(f"(float[3,4] x, bool c, int64 n) => (float[] y, float[] z) {{ {body} }}", 17)
    network = onnx_backend.prepare(model, device).network
    for condition, trips in (True, 2), (True, 9), (False, 2), (True, 0):
        feeds = {"x": floats(rng, 3, 4), "c": np.array(condition), "n": np.array(trips)}
        assert_agrees(network, model, feeds)


def test_an_exception_holds_inside_a_subgraph(device):
    branch = "() => (float[] u) { u = LogSoftmax(x) }"
    text = f"{{ y = If(c) <then_branch = a {branch}, else_branch = b {branch}> }}"
    model = parsed(f"(float[2] x, bool c) => (float[2] y) {text}")
    (y,) = outputs(model, [np.float32([0, -30]), np.array(True)], device)
    np.testing.assert_allclose(y, [-np.exp(-30), -30], rtol=1e-5)


def test_an_endless_loop_can_be_interrupted(device):
    model = parsed(
        '(float x, bool c) => (float y) { y = Loop("", c, x) <body = a (int64 i, bool go, float u)'
        " => (bool on, float v) { on = Identity(go) v = Neg(u) }> }"
    )
    prepared = onnx_backend.prepare(model, device)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            prepared.run([np.float32(1), np.array(True)])
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert prepared.run([np.float32(1), np.array(False)])["y"] == 1


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layers_with_the_batch_first(op, gates, rng, device):
    x, state = floats(rng, 4, 3, 6), floats(rng, 2, 3, 5)
    rest = [floats(rng, 2, 5 * gates, 6), floats(rng, 2, 5 * gates, 5), None, np.int32([4, 1, 2])]
    options = {"outputs": 2, "hidden_size": 5, "direction": "bidirectional", "clip": 1.0}
    y, last = expected(*one_node(op, 14, [x, *rest, state], **options)).values()
    swapped = [x.swapaxes(0, 1), *rest, state.swapaxes(0, 1)]
    ours = outputs(*one_node(op, 14, swapped, layout=1, **options), device)
    np.testing.assert_equal(tuple(ours), (y.transpose(2, 0, 1, 3), last.swapaxes(0, 1)))


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(("mode", "pads"), [("UPPER", [1, 2, 2, 2]), ("LOWER", [2, 2, 1, 2])])
def test_a_dilated_pool_with_same_padding(op, mode, pads, rng, device):
    x, options = [floats(rng, 1, 2, 8, 9)], {"kernel_shape": [2, 3], "dilations": [3, 2]}
    wide = np.pad(x[0], [(0, 0), (0, 0), pads[::2], pads[1::2]], constant_values=np.nan)
    taps = [wide[..., i : i + 8, j : j + 9] for i in (0, 3) for j in (0, 2, 4)]
    (y,) = outputs(*one_node(op, 19, x, auto_pad=f"SAME_{mode}", **options), device)
    reduce = np.nanmax if op == "MaxPool" else np.nanmean
    np.testing.assert_allclose(y, reduce(taps, axis=0), atol=1e-6, strict=True)


@pytest.mark.parametrize("a_type", [np.uint8, np.int8])
def test_integer_products_in_a_subgraph_are_exact(a_type, rng, device):
    a, b = integers(rng, 8, 64, dtype=a_type), integers(rng, 64, 8)
    branch = (
        "() => (int32[] u, T[] v) <float s = {1}, float t = {1024}, T za = {3}, int8 zb = {0}>"
        " { u = MatMulInteger(a, b) v = QLinearMatMul(a, s, za, b, s, zb, t, za) }"
    )
    text = (
        "(T[8,64] a, int8[64,8] b, bool c) => (int32[] y, T[] z)"
        f" {{ y, z = If(c) <then_branch = p {branch}, else_branch = q {branch}> }}"
    )
    y, z = outputs(parsed(text.replace("T", a.dtype.name)), [a, b, np.array(True)], device)
    np.testing.assert_array_equal(y, a.astype(int) @ b)
    scaled = np.rint((a.astype(int) - 3) @ b / 1024) + 3
    np.testing.assert_array_equal(z, scaled.clip(np.iinfo(a_type).min, np.iinfo(a_type).max))


@pytest.mark.parametrize(("bias", "added"), [("", 0), (', ""', 0), (", b", 2)])
def test_a_signed_convolution_stays_signed(bias, added, device, tmp_path):
    head = (
        "(int8[1,1,3] x) => (int8[1,1,3] y)"
        " <float s = {1}, int8 z = {0}, int8[1,1,1] w = {3}, int32[1] b = {2}, bool c = {1}>"
    )
    conv, x = f"QLinearConv(x, s, z, w, s, z, s, z{bias})", np.int8([[[1, -20, 30]]])
    branch = f"() => (int8[] u) {{ u = {conv} }}"
    text = f"{head} {{ y = If(c) <then_branch = p {branch}, else_branch = q {branch}> }}"
    np.testing.assert_array_equal(outputs(parsed(text), x, device)["y"], 3 * x + added, strict=True)
    network = load(parsed(f"{head} {{ y = {conv} }}"), tmp_path, device)
    assert [layer.differing for layer in runner_of(network).check({"x": x})] == [0]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ('y = Einsum<equation="bij,bjk->bik">(x, x)', "Einsum 'y'"),
        ("y = ConvTranspose(x, x)", "ConvTranspose 'y'"),
        ("y = RNN<hidden_size=2>(x, x, x)", "RNN 'y'"),
        (
            "y = If(c) <then_branch = a () => (float[] u) { u = MatMul(x, x) },"
            " else_branch = b () => (float[] v) { v = Neg(x) }>",
            r"If 'y' \(with MatMul\)",
        ),
        (
            "y = Scan(x) <num_scan_inputs = 1,"
            " body = a (float[] u) => (float[] v) { v = Gemm(u, u) }>",
            r"Scan 'y' \(with Gemm\)",
        ),
    ],
)
def test_products_on_the_host_are_reported(body, named, device, tmp_path):
    model = parsed(f"(float[1,2,2] x, bool c) => (float[] y) {{ {body} }}")
    with pytest.warns(UserWarning, match=f"not the device, multiplies the matrices of {named}"):
        load(model, tmp_path, device)
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["compile", str(tmp_path / "model.onnx"), "-o", str(tmp_path / "saved.tmc")])
    with pytest.warns(UserWarning, match=named):
        tm.load_program(tmp_path / "saved.tmc", device=device)


def test_products_on_the_device_are_not_reported(device, tmp_path):
    model = parsed(
        '(float[2,2] x) => (float[] y) { a = MatMul(x, x) y = Einsum<equation="ij->ji">(a) }'
    )
    with warnings.catch_warnings(action="error"):
        load(model, tmp_path, device)


@pytest.mark.parametrize(
    ("body", "compared", "words"),
    [
        ("y = Tanh(x)", [], "nothing was compared with onnxruntime"),
        ("a = Tanh(x) y = MatMul(a, a)", ["MatMul"], "the host's are not compared"),
    ],
)
def test_the_check_does_not_count_the_hosts_layers(body, compared, words, tmp_path, capsys):
    onnx.save(parsed(f"(float[2,2] x) => (float[2,2] y) {{ {body} }}"), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", np.eye(2, dtype=np.float32))

    def report(*flags):
        files = str(tmp_path / "m.onnx"), str(tmp_path / "x.npy")
        with pytest.raises(SystemExit, match=r"^0$"):
            main(["run", *files, "--check", "--device=model", *flags])
        return capsys.readouterr().out

    assert words in report()
    layers = json.loads(report("--json"))["runs"][0]["check"]["layers"]
    assert [layer["op"] for layer in layers] == compared


def test_onnxruntimes_telemetry_is_off_before_it_is_imported():
    script = """
import os, sys
del os.environ["ORT_DISABLE_TELEMETRY"]
def stop(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        os._exit(7 if os.environ.get("ORT_DISABLE_TELEMETRY") == "1" else 1)
sys.addaudithook(stop)
import tilemac.onnx_backend
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 7
