"""Tiny files with huge shapes. A child process loads them under a cap on its memory."""

import json
import subprocess
import sys

import numpy as np
import onnx.parser
import pytest
from onnx import helper, numpy_helper

from tilemac.frontends.onnx import folding
from tilemac.frontends.onnx.geometry import Axis
from tilemac.frontends.onnx.layouts import Layout

from ..tflite.builder import Builder
from .graphs import Graph, assert_agrees, floats, load, operators

CONSTANTS = (
    "float s={0.1}, int8 z={0}, int8[2,1,1,1] w={1,1}, int8[4,1] m={1,1,1,1}, float[1,1] c={1},"
    "int64[2] huge={50000,50000}, int64[4] pads={0,0,50000,50000}, float[2] scales={5e4,5e4},"
    "int64[2] small={4000,4000}, float[2] pair={0,1},"
    "int64[1] at={0}, float far={1e9}, int64 many={5000000000},"
    "int64[2] line={50000,1}, int64[1] one={1}"
)
DOUBLED = " ".join(f"b{n + 1} = Concat<axis=0>(b{n}, b{n})" for n in range(34))
COPIES = " ".join(f"b{n} = Neg(b)" for n in range(90))
TERMS = ", ".join(f"b{n}" for n in range(90))
DENSE = (
    "v = DequantizeLinear(w,s,z) d = Conv(a,v) q = QuantizeLinear(d,s,z) f = Flatten(q) "
    "g = DequantizeLinear(f,s,z) u = DequantizeLinear(m,s,z) b = MatMul(g,u)"
)
QUANTISED = {
    "Relu": ("1,1,33000,33000", "b = Relu(a)"),
    "AveragePool": ("1,1,33000,33000", "b = AveragePool<kernel_shape=[2,2], pads=[1,1,1,1]>(a)"),
    "one long axis": ("1,1,1500000000", "b = MaxPool<kernel_shape=[3], pads=[1,1]>(a)"),
    "a dense layer": ("300000000,1,1,2", DENSE),
    "beyond 32 bits": ("9,9,50000,50000", "b = Relu(a)"),
    "padding": ("1,1,2,2", "v = DequantizeLinear(w,s,z) b = Conv<pads=[0,0,26000,26000]>(a,v)"),
    # These fit the device's memory, but the rest of the cap cannot hold their compilation.
    "400 MB": ("1,1,20000,20000", "b = Relu(a)"),
    "many images": ("5000000,1,2,2", "b = MaxPool<kernel_shape=[2,2]>(a)"),
}
FLOAT = {
    "ConstantOfShape": "b = ConstantOfShape(huge) y = Add(x, b)",
    "a constant output": "y = ConstantOfShape(huge)",
    "Expand": "b = Expand(c, huge) y = MatMul(x, b)",
    "Tile": "b = Tile(c, huge) y = Add(x, b)",
    "Pad": "b = Pad(c, pads) y = Add(x, b)",
    "Resize": 'b = Resize(c, "", scales) y = Add(x, b)',
    "Range": "b = Range(s, far, s) y = Add(x, b)",
    "OneHot": "b = OneHot(at, many, pair) y = Add(x, b)",
    "HannWindow": "b = HannWindow(many) y = Add(x, b)",
    "a broadcast": "a = Expand(c, line) t = Transpose(a) b = Add(a, t) y = Add(x, b)",
    "doubling": f"b0 = Identity(c) {DOUBLED} y = Add(x, b34)",
    "copies": f"b = ConstantOfShape(small) {COPIES} y = Sum(x, {TERMS})",
    "a shape from a shape": "a = Shape(x) n = Mul(a, huge) y = ConstantOfShape(n)",
    "an activation": "y = Expand(x, huge)",
    "a float Conv": "r = Unsqueeze(x, one) y = Conv<pads=[2000000000,0]>(r, r)",
}
#: No shape can be known for these until they run.
AT_RUN = {
    "a branch": "t = Greater(x, c) y = If(t) <then_branch = p () => (float[] u) { u = Neg(x) },"
    " else_branch = q () => (float[] v) { v = Expand(x, huge) }>",
    "a value": "n = Cast<to=7>(x) k = Squeeze(n, one) j = Mul(k, huge) y = Expand(x, j)",
}
CHILD = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 << 30,) * 2)
import tilemac as tm
for path in sys.argv[1:]:
    when = "load"
    try:
        network = tm.load_model(path, device="model")
        when = "run"
        network.run({"x": [[1.0]]})
        print(json.dumps(["never", "", ""]))
    except (tm.TilemacError, ValueError) as error:
        print(json.dumps([when, type(error).__name__, str(error)]))
"""


def parsed(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 17, "my": 1]> g {text}')


def oversized_models():
    for name, (shape, body) in QUANTISED.items():
        body = f"a = DequantizeLinear(x,s,z) {body} y = QuantizeLinear(b,s,z)"
        yield name, parsed(f"(int8[{shape}] x) => (int8[] y) <{CONSTANTS}> {{ {body} }}")
    for name, body in (FLOAT | AT_RUN).items():
        yield name, parsed(f"(float[1,1] x) => (float[] y) <{CONSTANTS}> {{ {body} }}")

    model = parsed("(float[1,1] x) => (float[] y) { y = Add(x, b) }")
    parts = numpy_helper.from_array(np.float32([1]), "b"), numpy_helper.from_array(np.int64([0]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [50000, 50000]))
    yield "sparse", model

    header = '<domain: "my", opset_import: ["": 17, "my": 1]>'
    calls = (
        f"{header} F{n} (a) => (c) {{ b = my.F{n + 1}(a) c = my.F{n + 1}(b) }}" for n in range(40)
    )
    last = f"{header} F40 (a) => (c) {{ c = Neg(a) }}"
    yield (
        "functions",
        parsed(f"(float[1,1] x) => (float[] y) {{ y = my.F0(x) }} {' '.join(calls)} {last}"),
    )


def oversized_tflite_models(rng):
    """Their inputs and outputs are a few bytes."""
    for name, sides in ("400 MB inside", (20_000, 20_000)), ("800 MB in two rows", (1, 4 * 10**8)):
        build = Builder(rng)
        wide = build.pad(build.input((1, 1, 1, 1)), [(0, 0), *((0, n) for n in sides), (0, 0)])
        yield name, build.finish(build.pool("MAX_POOL_2D", wide, (2, 2), sides))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_oversized_models_are_refused_under_a_cap(tmp_path, rng):
    paths = {}
    for name, model in oversized_models():
        onnx.save(model, paths.setdefault(name, tmp_path / f"{len(paths)}.onnx"))
    for name, data in oversized_tflite_models(rng):
        paths.setdefault(name, tmp_path / f"{len(paths)}.tflite").write_bytes(data)
    child = subprocess.run(
        [sys.executable, "-c", CHILD, *paths.values()], capture_output=True, text=True, timeout=300
    )
    assert child.returncode == 0, child.stderr
    for name, line in zip(paths, child.stdout.splitlines(), strict=True):
        when, kind, message = json.loads(line)
        assert when == ("run" if name in AT_RUN else "load"), (name, message)
        assert "inlining" in message if name == "functions" else kind.startswith("OutOf"), message


def test_constants_beyond_the_allowance_are_computed_at_each_run(
    rng, device, tmp_path, monkeypatch
):
    graph = Graph()
    w = graph.Tile(floats(rng, 2, 2), [8, 8])
    graph.MatMul(graph.input(floats(rng, 3, 16)), graph.Neg(w))
    assert operators(load(graph.model(), tmp_path, device), "host") == []
    monkeypatch.setattr(folding, "_BASE_ALLOWANCE", 0)
    network = load(graph.model(), tmp_path, device)
    assert operators(network, "host") == ["Tile", "Neg"]
    assert_agrees(network, graph.model(), graph.feeds)


def test_the_edge_places_have_every_count(rng):
    for _ in range(500):
        axis = Axis(*rng.integers(1, [30, 6, 5, 4]), *rng.integers(0, 9, 3))
        if axis.places:
            edges, every = (
                set(zip(axis.counts(places), axis.counts(places, True), strict=True))
                for places in (axis.edge_places(), np.arange(axis.places))
            )
            assert edges == every


def test_a_rows_order_is_that_of_the_stored_value(rng):
    for _ in range(500):
        parts = tuple(rng.integers(1, 5, 4).tolist())
        layout, size = Layout(parts, tuple(rng.permutation(4).tolist())), np.prod(parts)
        length = rng.choice([n for n in range(1, size + 1) if size % n == 0])
        rows = layout.store(np.arange(size)).reshape(-1, length)
        within_rows = rows - np.arange(0, size, length)[:, None]
        is_by_row = rows[0].max() < length and (within_rows == rows[0]).all()
        np.testing.assert_equal(layout.row_order(length), rows[0] if is_by_row else None)
