import pytest

import tilemac as tm

from .graphs import assert_agrees, load, operators


@pytest.fixture(scope="module")
def device():
    with tm.open("model") as opened:
        yield opened


@pytest.fixture(scope="module")
def lanes():
    with tm.open("model", config="transformer") as opened:
        yield opened


@pytest.fixture
def agreed(device, tmp_path):
    """Holds a Graph's outputs and each layer against onnxruntime, and gives its Network."""

    def check(graph, *outputs, step=0.0, **options):
        model = graph.model(*outputs, **options)
        network = load(model, tmp_path, device)
        assert_agrees(network, model, graph.feeds, step)
        layers = network._runner.check(graph.feeds)
        assert bool(layers) == bool(operators(network, "device"))
        assert not [layer for layer in layers if layer.differing]
        return network

    return check
