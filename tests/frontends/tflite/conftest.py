import numpy as np
import pytest

import tilemac as tm
from tilemac.loading import read_model

from .builder import Builder, litert


@pytest.fixture(scope="module")
def device():
    with tm.open("model") as device:
        yield device


@pytest.fixture
def build(rng):
    return Builder(rng)


@pytest.fixture(params=["int8", "uint8"])
def either(request, rng):
    """A builder of each 8-bit type in turn."""
    return Builder(rng, request.param)


@pytest.fixture
def save(tmp_path):
    def write(data):
        (tmp_path / "model.tflite").write_bytes(data)
        return tmp_path / "model.tflite"

    return write


@pytest.fixture
def same_as_litert(device, save):
    """Asserts the outputs' bytes, and that only the operators named in `host` ran there."""

    def check(builder, *outputs, host=(), device=device):
        data = builder.finish(*outputs)
        network = tm.load_model(save(data), device=device)
        ours, theirs = network.run(builder.samples), litert(data, builder.samples)
        assert ours.keys() == theirs.keys()
        for port in network.outputs:
            np.testing.assert_array_equal(
                ours[port.name], theirs[port.name], port.name, strict=True
            )
            assert (port.shape, port.dtype) == (theirs[port.name].shape, theirs[port.name].dtype)
            # Results that all saturate would agree whatever the arithmetic.
            assert len(np.unique(ours[port.name])) > min(ours[port.name].size // 4, 3)
        assert [step.op for step in network.placement if step.where == "host"] == list(host)
        return network

    return check


@pytest.fixture
def refused(save):
    def check(builder, output, reason):
        with pytest.raises((tm.CompileError, ValueError), match=reason):
            read_model(save(builder.finish(output)))

    return check
