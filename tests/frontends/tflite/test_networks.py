"""Whole networks give LiteRT's bytes: generated ones, and MLPerf Tiny's on their real inputs."""

from pathlib import Path

import numpy as np
import pytest

import tilemac as tm
from tests.transport.serial import lines
from tilemac.frontends.runner import StreamingWarning

from .builder import litert, litert_runs
from .networks import NETWORKS, autoencoder, mobilenet_v1

MLPERF_TINY = Path(__file__).parents[4] / "shared" / "mlperf-tiny"
CIFAR_10 = ["airplane", "car", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
MACS = {"cifar10": 12_501_632, "keywords": 2_656_768}
needs_mlperf_tiny = pytest.mark.skipif(
    not MLPERF_TINY.is_dir(), reason="MLPerf Tiny's models are not in ../shared/mlperf-tiny"
)


@pytest.mark.parametrize("uri, config", [("model", "tiny"), ("model", "large"), ("sim", "default")])
@pytest.mark.parametrize("make", NETWORKS, ids=lambda make: make.__name__)
def test_a_generated_network(build, same_as_litert, make, uri, config):
    with tm.open(uri, config=config) as device:
        network = same_as_litert(build, make(build), host=NETWORKS[make], device=device)
        layers = network._runner.check(build.samples)
    assert len(layers) == len(build.graph.operators)
    assert [layer for layer in layers if layer.largest] == []


@pytest.mark.parametrize("either", ["uint8"], indirect=True)
def test_the_older_uint8_scheme(either, same_as_litert):
    same_as_litert(either, mobilenet_v1(either))


def test_a_model_larger_than_the_memory_is_streamed_and_says_so(build, same_as_litert):
    with tm.open("model?memory=160KiB") as device:
        device._driver.transport.baud = 1_000_000
        with pytest.warns(StreamingWarning, match="bytes cross the link on every run") as caught:
            network = same_as_litert(build, autoencoder(build), device=device)
        loaded = network._runner.latest
    # Its weights take 264,192 bytes.
    assert 264_192 - 160 * 1024 < loaded.streamed_bytes < 2 * 264_192
    assert f"{loaded.streamed_bytes:,} bytes" in str(caught[0].message)
    assert f"{loaded.streamed_bytes / 100_000:.2f} s at 1,000,000 baud" in str(caught[0].message)
    assert Path(caught[0].filename).name == "conftest.py"


def test_graphs_that_fit_alone_and_not_together_say_so_too(build, same_as_litert):
    x = build.dense(build.input((1, 256)), 256)
    y = build.dense(build.binary("ADD", x, build.through_floats(x)), 256)
    with tm.open("model?memory=112KiB") as device:
        with pytest.warns(StreamingWarning, match=r"about 1[34]\d,\d{3} bytes cross the link"):
            same_as_litert(build, y, host=["DEQUANTIZE", "QUANTIZE"], device=device)


def check_mlperf_tiny(device, name):
    """Returns the cycles of one run."""
    path, samples = MLPERF_TINY / name / "model.tflite", sorted((MLPERF_TINY / name).glob("*.dat"))
    network = tm.load_model(path, device=device)
    assert {step.where for step in network.placement} == {"device"}
    [source], [result] = network.inputs, network.outputs
    assert len(samples) == result.shape[1]
    for sample in samples:
        inputs = {source.name: np.fromfile(sample, source.dtype).reshape(source.shape)}
        with device.profile() as profile:
            scores = network.run(inputs)[result.name]
        assert scores.tobytes() == litert(path.read_bytes(), inputs)[result.name].tobytes()
        label = CIFAR_10.index(sample.stem) if name == "cifar10" else sample.stem.split("_")[1]
        assert scores.argmax() == int(label)
        assert profile.macs == MACS[name]
    # A softmax hides small errors, so the layers before it are compared too.
    assert [layer for layer in network._runner.check(inputs) if layer.largest] == []
    return profile.cycles


@needs_mlperf_tiny
@pytest.mark.parametrize("name", MACS)
def test_mlperf_tiny_on_the_rtl(name):
    with tm.open("sim") as device:
        assert check_mlperf_tiny(device, name) <= {"cifar10": 58_000, "keywords": 26_000}[name]


@pytest.mark.boards
@pytest.mark.timeout(3600)
@needs_mlperf_tiny
@pytest.mark.parametrize("name", MACS)
def test_mlperf_tiny_on_the_virtual_ulx3s(name):
    with lines.served("ulx3s-85f") as uri, tm.open(uri) as device:
        check_mlperf_tiny(device, name)


@pytest.mark.boards
def test_streaming_over_the_virtual_tang_primer(build, same_as_litert):
    with lines.served("tang-primer-20k") as uri, tm.open(uri) as device:
        with pytest.warns(StreamingWarning, match=r"takes 1\.0\d s at 3,000,000 baud"):
            same_as_litert(build, autoencoder(build), device=device)


@pytest.mark.parametrize(
    ("name", "cycles", "moved"),
    [
        ("mobilenet_v2_int8", 350_000, 2_250_000),
        ("wake_words_int8", 72_000, 500_000),
        ("anomaly_int8", 21_118, 290_000),
    ],
)
def test_an_edge_model_keeps_to_its_cycles_and_its_traffic(name, cycles, moved):
    if not (path := MLPERF_TINY.with_name("models") / f"{name}.tflite").exists():
        pytest.skip(f"{path.name} is not in ../shared/models")
    with tm.open("sim") as device:
        network, rng = tm.load_model(path, device=device), np.random.default_rng(0)
        inputs = {it.name: rng.integers(-128, 128, it.shape, np.int8) for it in network.inputs}
        with device.profile() as profile:
            np.testing.assert_equal(network.run(inputs), litert(path.read_bytes(), inputs))
    assert profile.cycles <= cycles
    assert profile.bytes_read + profile.bytes_written <= moved


#: Public models, each with the operators that the host runs.
PUBLIC = {
    "anomaly_int8": set(),
    "conv_int16": set(),
    "lstm_int8": {"RESHAPE", "LSTM_CELL", "LSTM_SEQUENCE"},
    "sine_float": {"RELU"},
    "split_concat": set(),
    "streaming_wake_word": set(),
}
#: Those that take seconds each.
LARGE_PUBLIC = {
    "deeplab_uint8": set(),
    "keywords_float": {
        "QUANTIZE_BATCH",
        "DEQUANTIZE_SUMS",
        "RELU",
        "AVERAGE_POOL_2D",
        "RESHAPE",
        "SOFTMAX",
    },
    "mobilenet_v2_int8": set(),
    "presence_int8": set(),
    "wake_words_int8": set(),
}


@pytest.mark.parametrize(
    "name", [*PUBLIC, *(pytest.param(name, marks=pytest.mark.models) for name in LARGE_PUBLIC)]
)
def test_a_public_model(build, device, name):
    path, host = MLPERF_TINY.parent / "models" / f"{name}.tflite", (PUBLIC | LARGE_PUBLIC)[name]
    if not path.exists():
        pytest.skip(f"{path.name} is not in ../shared/models")
    network = tm.load_model(path, device=device)
    assert {step.op for step in network.placement if step.where == "host"} == host
    runs = [
        {port.name: build.random(port.shape, port.dtype.name) for port in network.inputs}
        for _ in range(3 if name in PUBLIC else 1)
    ]
    expected = litert_runs(path.read_bytes(), runs)
    for inputs, theirs in zip(runs, expected, strict=True):
        with device.profile() as profile:
            for output, ours in network.run(inputs).items():
                within = 1e-4 * np.abs(ours).max() if ours.dtype.kind == "f" else 0
                np.testing.assert_allclose(ours, theirs[output], 0, within, strict=True)
        assert host or profile.submissions == 1
    assert [layer for layer in network._runner.check(runs[0]) if layer.differing] == []
