"""The layer that importers share, driven by plans that are written out here."""

import gc

import numpy as np
import pytest

import tilemac as tm
from tilemac.compiler.graph.nodes import Elementwise, Tensor
from tilemac.compiler.tile.ir import Type
from tilemac.compiler.vector.arithmetic import Arithmetic
from tilemac.frontends.importer import Comparison, Importer, Port
from tilemac.frontends.plan import Convolution, DeviceStep, HostStep, Plan, ProductStep

INT8, FLOAT32 = np.dtype("i1"), np.dtype("f4")


class Written(Importer):
    def __init__(self, inputs, outputs, make):
        self.inputs, self.outputs = inputs, [Port(name, None, INT8) for name in outputs]
        self._make, self.plans = make, 0

    def plan(self, inputs):
        self.plans += 1
        return self._make(inputs)

    def compare(self, inputs, values):
        raise NotImplementedError


def plus_one(source, name, shape):
    inputs, output = (Tensor(source, shape, Type.INT8),), Tensor(name, shape, Type.INT8)
    more = Arithmetic(first_offset=1)
    node = Elementwise(name=name, inputs=inputs, output=output, arithmetic=more)
    return DeviceStep(name=name, op="Increment", nodes=(node,))


def counting(inputs):
    """Two device steps, one on the host, and two more."""
    shape = inputs["x"].shape
    same = {"op": "RESHAPE", "framework": "tflite", "attributes": {"to": shape}}
    steps = plus_one("x", "a", shape), plus_one("a", "b", shape)
    steps += (HostStep(name="c", inputs=("b",), outputs=("c",), **same),)
    return Plan((*steps, plus_one("c", "d", shape), plus_one("d", "e", shape)))


@pytest.fixture
def device():
    with tm.open("model", config="tiny") as device:
        yield device


@pytest.fixture
def counter(device):
    return tm.Network(Written([Port("x", ("batch", 3), INT8)], ["a", "e"], counting), device)


def test_each_run_of_device_steps_is_one_submission(counter, device, monkeypatch):
    x = np.arange(6, dtype=INT8).reshape(2, 3)
    counter.run({"x": x})
    submissions, submit = [], device._context.submit
    monkeypatch.setattr(
        device._context, "submit", lambda *a, **k: submissions.append(a) or submit(*a, **k)
    )
    outputs = counter.run({"x": x})
    assert len(submissions) == 2
    assert {name: (value - x).tolist() for name, value in outputs.items()} == {
        "a": [[1] * 3] * 2,
        "e": [[4] * 3] * 2,
    }
    assert [step.where for step in counter.placement] == ["device"] * 2 + ["host"] + ["device"] * 2


def test_a_plan_is_made_once_for_each_shape_and_old_ones_leave_the_device(counter, device):
    def run(*batches):
        for batch in batches:
            assert counter.run({"x": np.zeros((batch, 3), INT8)})["e"].shape == (batch, 3)
        gc.collect()
        return counter._importer.plans, device.info()["free_bytes"]

    assert run(1, 2, 1, 2)[0] == 2
    plans, free = run(*range(1, 10))
    assert run(*range(11, 20), *range(1, 10)) == (plans + 18, free)


def test_products_share_their_weights_between_plans(device, rng):
    w, k = rng.normal(size=(4, 5)).astype("f4"), rng.normal(size=(2, 2, 5, 3)).astype("f4")
    strided = Convolution(stride=(2, 1))
    steps = (
        ProductStep(name="y", op="MatMul", inputs=("x", "w", "b"), outputs=("y",)),
        ProductStep(name="z", op="Conv", inputs=("y", "k"), outputs=("z",), convolution=strided),
    )
    plan = Plan(steps, {"w": w, "k": k, "b": np.ones(5, "f4")})
    model = Written([Port("x", (None, 2, 2, 4), FLOAT32)], ["z"], lambda _: plan)
    network = tm.Network(model, device)
    for batch in 1, 3:
        x = rng.normal(size=(batch, 2, 2, 4)).astype("f4")
        expected = np.einsum("nhwc,hwco->no", x @ w + 1, k)
        assert np.allclose(network.run({"x": x})["z"][:, 0, 0], expected, atol=1e-4)
    assert len(network._runner._weights._by_id) == 2
    with device.profile() as profile:
        tm.Network(model, device, "int8").run({"x": x})
    assert profile.passes == 2


@pytest.mark.parametrize("dtype", [INT8, FLOAT32], ids=str)
def test_products_that_fit_alone_and_not_together_are_streamed(rng, monkeypatch, dtype):
    weights = {f"w{n}": rng.integers(-127, 127, (128, 128)).astype(dtype) for n in range(6)}
    steps = [ProductStep(name=w, op="MatMul", inputs=("x", w), outputs=(f"{w}x",)) for w in weights]
    ports, outputs = [Port("x", (1, 128), dtype)], [f"{w}x" for w in weights]
    model = Written(ports, outputs, lambda _: Plan(tuple(steps), weights))
    x, sent = np.ones((1, 128), dtype), []
    with tm.open("model?memory=64KiB") as device:
        with pytest.warns(UserWarning, match="about 98,304 bytes cross the link on every run"):
            network = tm.Network(model, device, "int8" if dtype == FLOAT32 else None)
        network.run({"x": x})
        transport, write = device._driver.transport, device._driver.transport.write_memory
        monkeypatch.setattr(transport, "write_memory", lambda a, d: sent.append(d) or write(a, d))
        results = network.run({"x": x})
    assert sum(map(len, sent)) == pytest.approx(98_304, rel=0.1)
    for name, w in weights.items():
        assert np.allclose(results[f"{name}x"], w.sum(axis=0, dtype=float), rtol=0, atol=20)


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        (np.zeros((1, 3), INT8), TypeError, r"a dict by name, \{'x': ...\}, not ndarray"),
        ({"image": 0}, ValueError, r"no input named 'image'; it takes 'x': int8 of \('batch', 3\)"),
        ({}, ValueError, "was given no input named 'x'"),
        ({"x": np.zeros((1, 4), INT8)}, ValueError, r"shape \('batch', 3\), not \(1, 4\)$"),
        ({"x": np.zeros(3, INT8)}, ValueError, "add the batch axis"),
        ({"x": np.zeros((1, 3), "u1")}, TypeError, "must be int8, not uint8"),
        ({"x": np.zeros((1, 3))}, TypeError, "must be int8, not float64; quantise it"),
        ({"x": [[1, 2, 300]]}, ValueError, "its values do not fit"),
        ({"x": [[1, 2, 0.5]]}, ValueError, "its values do not fit"),
    ],
)
def test_a_wrong_input(counter, inputs, error, message):
    with pytest.raises(error, match=message):
        counter.run(inputs)


def test_a_named_size_must_agree(device):
    ports = [Port(name, ("n",), INT8) for name in "ab"]
    network = tm.Network(Written(ports, ["a"], lambda _: Plan(())), device)
    with pytest.raises(ValueError, match="'n' is 1 in the input 'a', but 2 in 'b'"):
        network.run({"a": [1], "b": [1, 2]})


def test_lists_views_and_other_byte_orders_are_inputs(counter, device):
    x = np.arange(12, dtype=INT8).reshape(3, 4).T[::-2]
    for given in x, x.tolist(), device.asarray(x):
        assert np.array_equal(counter.run({"x": given})["e"], x + 4)
    echo = tm.Network(Written([Port("x", (2,), FLOAT32)], ["x"], lambda _: Plan(())), device)
    assert echo.run({"x": np.array([1, 2], ">f4")})["x"].tolist() == [1, 2]


def test_a_closed_device(counter, device):
    device.close()
    with pytest.raises(ValueError, match="is closed"):
        counter.run({"x": [[1, 2, 3]]})


@pytest.mark.parametrize("name", ["m.tflite", "m.onnx"])
@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "git lfs pull"),
        (b"\xef\xbb\xbfversion https://git-lfs.github.com/spec/v1\r\n", "a Git LFS pointer"),
        (b"\n\n\n<!DOCTYPE html>\n", "a web page"),
        (b"PK\x03\x04", "a zip archive"),
    ],
)
def test_a_file_that_is_no_model(tmp_path, name, contents, cause):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(ValueError, match=cause):
        tm.load_model(tmp_path / name, device="model")


def test_a_comparison():
    ours, theirs = np.array([1, np.nan, np.inf, 4, 5]), np.array([1, np.nan, np.inf, 5, 8])
    assert Comparison.of("", "", ours, theirs, 1) == Comparison("", "", 5, 1, 3, 1)
    assert Comparison.of("", "", np.int8([127]), np.int8([-128])).largest == 255
    assert Comparison.of("", "", np.array(np.nan), np.array(1.0), 9).differing == 1
    assert Comparison.of("", "", ours, ours[None]).differing == 5


def adding(inputs):
    shape = inputs["x"].shape
    return Plan((plus_one("x", "a", shape), plus_one("a", "b", shape)))


@pytest.mark.parametrize("shape", [(1, 3), (5, 3), (5, 8), (2, 3, 7), (1, 4, 5, 3)], ids=str)
def test_device_arrays_pass_through_a_model_in_one_submission(device, rng, shape):
    network = tm.Network(Written([Port("x", shape, INT8)], ["b", "x"], adding), device)
    values = rng.integers(-100, 100, (2, *shape), np.int8)
    first, second = map(device.asarray, values)
    outputs = network.run({"x": first}, on_device=True)
    assert outputs["x"] is not first and np.array_equal(outputs["x"], values[0])

    network = tm.Network(Written([Port("x", shape, INT8)], ["b"], adding), device)
    network.run({"x": first}, on_device=True)
    with device.profile() as profile:
        once = network.run({"x": second}, on_device=True)["b"]
    assert (profile.submissions, profile.bytes_to_device, profile.bytes_from_device) == (1, 64, 0)
    assert isinstance(once, tm.DeviceArray)
    np.testing.assert_array_equal(network.run({"x": once})["b"], values[1] + 4, strict=True)
    np.testing.assert_array_equal(once, values[1] + 2, strict=True)


def test_host_steps_read_and_give_device_arrays(counter, device):
    x = np.arange(6, dtype=INT8).reshape(2, 3)
    outputs = counter.run({"x": device.asarray(x)}, on_device=True)
    assert all(isinstance(value, tm.DeviceArray) for value in outputs.values())
    np.testing.assert_array_equal(outputs["e"], x + 4)


def test_an_input_of_another_device_is_copied(counter):
    with tm.open("model") as other:
        assert (counter.run({"x": other.asarray(np.ones((2, 3), INT8))})["e"] == 5).all()
