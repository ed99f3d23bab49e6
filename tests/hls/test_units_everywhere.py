"""Custom units in a loaded model, under tm.compile, in the debugger and in pytest."""

import shlex
import subprocess
import sys

import numpy as np
import pytest

import tilemac as tm
from tests.frontends.onnx import graphs
from tests.frontends.tflite.builder import Builder
from tests.hls import units
from tilemac.tools.config_text import config_with_units
from tilemac.tools.recording import Recorder
from tilemac_hw import hls
from tilemac_hw.boards.board import find_board

I8 = hls.Int(8)


@hls.function
def leaky(x: hls.Int(12, overflow="sat")) -> I8:
    return x >> 4 if x > 0 else x >> 7


@hls.function
def top_byte(x: hls.UInt(32, overflow="sat")) -> hls.UInt(8):
    return x >> 24


@hls.function
def mirror(x: I8) -> I8:
    return ~x


@hls.function
def reverse(row: hls.Array(I8, 3)) -> hls.Array(I8, 3):
    return row[::-1]


@pytest.fixture(scope="module")
def device():
    given = [leaky, mirror, reverse, top_byte, units.low_bits]
    with tm.open("model", config="transformer", units=given) as opened:
        yield opened


@pytest.fixture
def tflite(tmp_path):
    """Files of a convolution alone, and with a custom operator and a softmax after it."""
    build = Builder(np.random.default_rng(0))
    y = build.conv(build.input((1, 4, 5, 2)), 3)
    (tmp_path / "first.tflite").write_bytes(build.finish(y))
    custom = build.operator("CUSTOM", [y], build.like(y, y.shape))
    build.model.operatorCodes[-1].customCode = "Mirror"
    (tmp_path / "all.tflite").write_bytes(build.finish(last := build.softmax(custom)))
    return tmp_path / "first.tflite", tmp_path / "all.tflite", build.samples, f"t{last.index}"


def test_in_a_tflite_model(device, tflite):
    first, whole, inputs, last = tflite
    (y,) = tm.load_model(first, device=device).run(inputs).values()
    network = tm.load_model(whole, device=device, units={"CUSTOM:Mirror": mirror, last: reverse})
    with device.profile() as profile:
        assert np.array_equal(network.run(inputs)[last], ~y[..., ::-1])
    assert profile.submissions == 1

    for given, error, message in [
        ({"TANH": mirror}, ValueError, f"no operator 'TANH' .* SOFTMAX '{last}'"),
        ({"CUSTOM:Mirror": units.low_bits}, tm.CompileError, "and int8 is needed"),
        ({"CUSTOM:Mirror": units.differences}, tm.CompileError, "gives values|rows of 6"),
        ({"CUSTOM:Mirror": leaky.with_directives(name="other")}, tm.CompileError, "has only leaky"),
        ([mirror], TypeError, "must be a dict"),
    ]:
        with pytest.raises(error, match=message):
            tm.load_model(whole, device=device, units=given)


def test_from_the_command_line(cli, tflite, tmp_path):
    first, _, inputs, _ = tflite
    np.savez(tmp_path / "in.npz", **inputs)
    build = Builder(np.random.default_rng(0))
    first.write_bytes(build.finish(build.softmax(build.input((1, 4, 5, 2)))))
    options = "--device=model", f"--replace=SOFTMAX={__file__}:mirror", "-o", tmp_path / "out.npy"
    run = cli("run", first, tmp_path / "in.npz", *options)
    assert run.status == 0, run
    assert np.array_equal(np.load(tmp_path / "out.npy"), ~inputs["t0"])


@pytest.mark.parametrize("unit", [mirror, reverse])
def test_in_an_onnx_model_whose_channels_lie_last(device, tmp_path, unit):
    graph, steps = graphs.Graph(), (np.float32(0.05), np.int8(3))
    x = graph.real(graphs.integers(np.random.default_rng(0), 1, 2, 5, 4))
    pooled = graph.QuantizeLinear(graph.MaxPool(x, kernel_shape=[2, 2]), *steps)
    tanh = graph.Tanh(graph.DequantizeLinear(pooled, *steps))
    model = graph.model(pooled, last := graph.QuantizeLinear(tanh, *steps), dtype=np.int8)
    network = graphs.load(model, tmp_path, device, units={tanh: unit})
    found = network.run(graph.feeds)
    assert np.array_equal(
        found[last], ~found[pooled] if unit is mirror else found[pooled][..., ::-1]
    )
    assert (tanh, "Tanh", "device") in network.placement
    with pytest.raises(ValueError, match="from one 8-bit tensor to another"):
        graphs.load(graph.model(graph.Sin(x)), tmp_path, device, units={"Sin": unit})


@pytest.mark.parametrize("precision", [None, "int8"])
def test_under_compile(device, precision):
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-60, 60, shape, np.int8) for shape in ((5, 8), (8, 3)))
    fast = tm.compile(lambda x: reverse(leaky(x @ w)), precision=precision, device=device)
    sums = x.astype(np.int32) @ w
    assert np.abs(sums).max() > 2048
    with device.profile() as profile:
        assert np.array_equal(fast(x), np.vectorize(leaky)(sums)[:, ::-1])
    assert {step.where for step in fast.placement} == {"device"}
    assert profile.submissions == (1 if precision else 2)
    with pytest.raises(TypeError, match="takes integers"):
        tm.compile(leaky, precision=precision, device=device)(x / 2)


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "u2", "u4", "i8"])
def test_under_compile_on_any_integers(device, dtype):
    x = np.array([0, 1, -5, 900, 70_000, 3 * 10**9, 2**33, -(2**40)]).astype(dtype)
    for unit in leaky, top_byte, units.low_bits:
        expected, fast = [unit(int(value)) for value in x], tm.compile(unit, device=device)
        assert fast(x).tolist() == expected
        assert fast(x[3:4].reshape(())) == expected[3]


def test_a_unit_is_known_by_what_it_computes(define):
    def spec(body, bits=16, directives="", outside="K = 3"):
        head = f"@hls.function({directives})\ndef f(x: hls.Int({bits})) -> hls.Int(20):"
        return define(f"{outside}\ndef g(a, b): return a - b * K\n{head}\n {body}").unit_spec.hash

    body = "for i in range(4): x = g(x, i) * 85\n return x"
    renamed = "'Text.'\n " + body.replace("i in", "j in").replace(", i)", ", j)")
    same = [spec(body), spec(renamed), spec(body, directives="clock_mhz=30, unroll={'i': 2}")]
    assert len(set(same)) == 1
    others = [
        spec(body, outside="K = 4"),
        spec(body.replace("x, i", "i, x")),
        spec(body.replace("x, i", "b=x, a=i")),
        spec(body + " + (x == 12345)"),
    ]
    assert len({same[0], *others}) == 5
    roots = (f"return x * hls.Fixed(8, 4)({module}.sqrt(2))" for module in ("math", "hls"))
    assert len(set(map(spec, roots))) == 2
    look_up = "return hls.table(I8, K)[x & 1]"
    assert len({spec(look_up, outside=f"K = bytearray([1, {n}])") for n in (2, 3)}) == 2
    assert spec("return x * 2", 8) == spec("return x + x", 8) != spec("return x + x + (x == 9)", 8)
    with pytest.raises(hls.HlsError, match=r"no hls\.static"):
        spec("k = hls.static(I8); k.value += x; return k.value")


def test_the_debugger_takes_them(cli, tmp_path, monkeypatch):
    recorder = Recorder("model", config_with_units("model", None, (leaky.unit_spec,)))
    with recorder.device as opened:
        opened.matmul(np.eye(3, dtype=np.int8), np.eye(3, dtype=np.int8), unit=leaky)
    recorder.recording.save(path := tmp_path / "recording.zip")
    monkeypatch.setattr("tilemac.transport.units._functions", {})
    assert "or to --unit" in cli("debug", path, "-x", "continue").err
    assert "this version of mirror" in cli("debug", path, f"--unit={__file__}:mirror").err
    run = cli("debug", path, "-x", "continue", f"--unit={__file__}:leaky")
    assert run.status == 0 and "1 of 1 reads gave the recorded bytes" in run.out


def test_a_board_keeps_its_own_config():
    specs, board = (leaky.unit_spec,), find_board("tang-primer-20k").config
    assert config_with_units("serial:PORT", None, specs) is None
    simulated = config_with_units("sim?board=tang-primer-20k", None, specs)
    assert (simulated.rows, simulated.cols, simulated.units) == (board.rows, board.cols, specs)


def test_the_replay_command_that_pytest_prints_works(cli, tmp_path, monkeypatch):
    (tmp_path / "my units.py").write_text(
        "from tilemac_hw import hls\n@hls.function\ndef f(x: hls.Int(8)) -> hls.Int(8): return ~x"
    )
    (tmp_path / "test_mine.py").write_text(
        "import numpy as np\ndef test(tilemac_device):\n a = np.ones((2, 2), np.int8)\n"
        " assert not tilemac_device.matmul(a, a, unit=tilemac_device.config.units[0]).any()"
    )
    options = "--tilemac-device=model", "--tilemac-unit=my units.py:f", "-p", "no:cacheprovider"
    command = [sys.executable, "-m", "pytest", *options]
    out = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=800).stdout
    (line,) = (line for line in out.splitlines() if line.startswith("replay: tilemac "))
    monkeypatch.setattr("tilemac.transport.units._functions", {})
    assert "1 of 1 reads gave the recorded bytes" in cli(*shlex.split(line)[2:]).out
