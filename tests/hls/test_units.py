"""Functions as custom units: on the model, and inside the RTL."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from amaranth.sim import Simulator

import tilemac as tm
import tilemac.language as tl
from tests.hls.units import differences, halve, low_bits
from tilemac.cli import main
from tilemac.tools.config_text import with_units
from tilemac.tools.python_file import run_file
from tilemac.tools.recording import Recorder
from tilemac_hw import hls
from tilemac_hw.hls import unit as registry
from tilemac_spec.config import PRESETS

ROOT = Path(__file__).parents[2]
TUTORIAL = ROOT / "examples" / "hls" / "codesign.py"
CODESIGN = run_file(TUTORIAL)
activate, best_class = CODESIGN["activate"], CODESIGN["best_class"]


def halved(raw):
    return np.abs(np.clip(raw.astype(np.int64), -512, 511)) >> 3


def by_rows(function, rows):
    return np.apply_along_axis(lambda row: np.atleast_1d(function(row)), -1, rows)


def operands(*shapes, dtype=np.int8, top=128):
    rng = np.random.default_rng(0)
    return [rng.integers(-top, top, shape).astype(dtype) for shape in shapes]


@pytest.fixture(scope="module")
def model():
    with tm.open("model", config="tiny", units=[halve, low_bits, differences]) as device:
        yield device


def test_the_device_lists_them(model):
    listed = [(u["name"], u["opcode"], u["signature"]) for u in model.info()["units"]]
    assert listed == [
        ("halve", 0x80, "int10 -> uint8"),
        ("low_bits", 0x81, "uint5 -> uint32"),
        ("differences", 0x82, "int9[6] -> int12[4]"),
    ]


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", ">i2", "u2", "i4", "i8", "?"])
@pytest.mark.parametrize("shape", [(), (0, 3), (700,), (2, 40, 7)])
def test_on_a_device_array(model, shape, dtype):
    (x,) = operands(shape, dtype=dtype, top=900)
    on_device = model.asarray(x)
    saturated, wrapped = halve(on_device), low_bits(on_device)
    assert (type(saturated), saturated.dtype, wrapped.dtype) == (tm.DeviceArray, "u1", "u4")
    assert np.array_equal(saturated, halved(x))
    assert np.array_equal(wrapped, (x.astype(np.int64) % 32 - 7) % 2**32)


@pytest.mark.parametrize(
    "shapes", [((9, 20), (20, 70)), ((2, 3, 5), (5, 6)), ((5,), (5, 6)), ((6, 5), (5,))]
)
def test_fused_after_a_matmul(model, shapes):
    a, b = operands(*shapes, top=12)
    sums = a.astype(np.int32) @ b + 5
    with model.profile() as profile:
        found = tm.matmul(a, b, bias=5, unit=halve, device=model)
    assert np.array_equal(found, halved(sums))
    assert (profile.bytes_written, profile.passes) == (sums.size, 1)
    if sums.shape[-1] == 6:
        out = np.zeros((*sums.shape[:-1], 4), np.int64)
        model.matmul(a, b, bias=5, unit=differences, out=out)
        assert np.array_equal(out, by_rows(differences, sums))


def test_the_results_for_a_stack_times_a_vector_are_an_operand(model):
    a, v = operands((2, 3, 5), (5,), top=4)
    y = model.matmul(model.asarray(a), v, unit=halve)
    assert np.array_equal(y @ np.eye(3, dtype=np.int8), np.asarray(y))


def test_more_than_the_device_s_memory():
    a, b = operands((300, 8), (8, 90), top=12)
    with tm.open("model?memory=16KiB", config="tiny", units=[halve]) as device:
        assert np.array_equal(device.matmul(a, b, unit=halve), halved(a.astype(np.int32) @ b))


@tm.jit
def kernel(x, y):
    tl.store(y, (0, 0), differences(halve(tl.load(x, (0, 0), x.shape))))


def test_from_a_kernel(model):
    (x,), y = operands((5, 6)), np.zeros((5, 4), np.int16)
    kernel[1,](x, y, device=model)
    assert np.array_equal(y, by_rows(differences, halved(x)))


def test_errors(model):
    x = model.asarray(np.zeros((2, 5), np.int8))
    with pytest.raises(tm.CompileError, match="unit activate, and the device has only halve, "):
        activate(x)
    with pytest.raises(tm.CompileError, match="another version"):
        activate.with_directives(name="halve")(x)
    with pytest.raises(tm.CompileError, match="has no custom units"):
        tm.matmul([[True]], [[True]], unit=halve, device="model")
    with pytest.raises(ValueError, match=r"rows of 6, not an array of shape \(2, 5\)"):
        differences(x)
    with pytest.raises(TypeError, match="takes integers"):
        halve(model.asarray([0.5]))
    with pytest.raises(TypeError, match="int32 sums"):
        model.matmul([[0.5]], [[0.5]], unit=halve)
    with pytest.raises(TypeError, match=r"marked with @hls\.function"):
        tm.open("model", units=[abs])
    with pytest.raises(TypeError, match="a list of functions"):
        tm.open("model", units=halve)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("def f(x: I8, y: I8) -> I8", "one parameter and one result"),
        ("def f(x: hls.Int(33)) -> I8", r"not Int\(33\)"),
        ("def f(x: hls.Array(I8, 2, 2)) -> I8", "rows of up to 1,024"),
    ],
)
def test_what_cannot_be_a_unit(define, header, message):
    with pytest.raises(hls.HlsError, match=message):
        tm.open("model", units=[define(f"@hls.function\n{header}: return 0")])


def test_the_hash_follows_what_it_computes_and_not_where_it_stands(define):
    source = "K = {}\n{}@hls.function\ndef f({v}: I8) -> I8: return {v} * K"
    first, moved = define(source.format(77, "", v="x")), define(source.format(77, "\n\n", v="y"))
    assert first.unit_spec == moved.unit_spec != define(source.format(78, "", v="x")).unit_spec
    first.python.__globals__["K"] = 3
    with tm.open("model", units=[first]) as device:
        assert device.config.units != (moved.unit_spec,)


def test_a_recording_needs_its_units(tmp_path, monkeypatch, capsys):
    target, (a, b) = f"{TUTORIAL}:activate", operands((3, 4), (4, 5))
    recorder = Recorder("model", with_units(PRESETS["tiny"], [target]))
    with recorder.device as device:
        device.matmul(a, b, unit=activate)
    recorder.recording.save(path := tmp_path / "recording.zip")
    monkeypatch.setattr("tilemac.transport.units._functions", {})
    monkeypatch.setattr(registry, "_units", {})
    for options, status, message in [
        ([], 1, "or to --unit"),
        (["--device", "sim"], 1, "or to --unit"),
        (["--unit", f"{TUTORIAL}:best_class"], 1, "not made with this version of best_class"),
        (["--unit", target], 0, "1 of 1 reads gave the recorded bytes"),
    ]:
        with pytest.raises(SystemExit) as exit:
            main(["replay", str(path), *options])
        assert (exit.value.code, message in "".join(capsys.readouterr())) == (status, True)


def test_wide_beats_go_through_the_socket_an_element_at_a_time():
    (rows,), rng = operands((6, 6), dtype=np.int16, top=256), random.Random(0)
    component, found = differences.as_unit().component(), []

    async def bench(context):
        waiting = rows.ravel().tolist()
        for _ in range(300):
            if waiting and rng.random() < 0.6:
                context.set(component.i.valid, 1)
            context.set(component.i.payload, waiting[0] if waiting else 0)
            context.set(component.o.ready, rng.random() < 0.4)
            ports = (component.i.valid & component.i.ready, component.o.valid & component.o.ready)
            *_, sent, came, value = await context.tick().sample(*ports, component.o.payload)
            found.extend([value] * came)
            if sent:
                waiting.pop(0)
                context.set(component.i.valid, 0)

    simulator = Simulator(component)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    assert found == by_rows(differences, rows).ravel().tolist()


def test_inside_the_rtl():
    a, b, bias = operands((21, 40), (40, 10), (10,))
    sums = a.astype(np.int32) @ b + bias
    with tm.open("sim?stall=0.3", config="tiny", units=[activate, best_class]) as device:
        assert device.config.units == (activate.unit_spec, best_class.unit_spec)
        with device.profile() as profile:
            hidden = device.matmul(a, b, bias=bias, unit=activate)
        assert np.array_equal(hidden, np.vectorize(activate)(sums))
        assert len(np.unique(hidden)) > 20
        assert profile.bytes_written == sums.size
        classes = device.matmul(a, b, bias=bias, unit=best_class)
        assert np.array_equal(classes, by_rows(best_class, sums))
        wild = operands((7, 10), dtype=np.int32, top=2**31)[0]
        assert np.array_equal(best_class(device.asarray(wild)), by_rows(best_class, wild))


def test_the_export_holds_them(tmp_path, capsys):
    units = ["--unit", f"{TUTORIAL}:activate", "--unit", f"{TUTORIAL}:best_class"]
    with pytest.raises(SystemExit):
        main(["verilog", "--config", "tiny", *units, "-o", str(tmp_path), "--json"])
    text = Path(json.loads(capsys.readouterr().out)["files"][0]).read_text()
    assert "module tilemac_unit_activate(" in text and "  tilemac_unit_best_class " in text


def test_the_tutorial_prints_what_its_page_says(capsys):
    CODESIGN["main"]()
    assert capsys.readouterr().out in (ROOT / "docs/tour/codesign.md").read_text()
