import numpy as np
import pytest

import tilemac as tm
from tilemac.loading import read_model

from .builder import Builder, litert_runs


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


@pytest.fixture(params=["default", "tiny"])
def each_device(request, device):
    """The reference model with a large Config, and with a small one."""
    if request.param == "default":
        yield device
    else:
        with tm.open("model", config=request.param) as small:
            yield small


@pytest.fixture
def same_as_litert(device, save):
    """Asserts the outputs' bytes, and that only the operators named in `host` ran there.

    Floats may differ by `within` of their largest. Further `runs` are of new random inputs.
    """

    def check(builder, *outputs, host=(), device=device, within=0, runs=1):
        data = builder.finish(*outputs)
        network = tm.load_model(save(data), device=device)
        samples = [builder.samples]
        for _ in range(runs - 1):
            samples.append(
                {n: builder.random(x.shape, x.dtype.name) for n, x in samples[0].items()}
            )
        for inputs, theirs in zip(samples, litert_runs(data, samples), strict=True):
            ours = network.run(inputs)
            assert ours.keys() == theirs.keys()
            for port in network.outputs:
                got, wanted = ours[port.name], theirs[port.name]
                if within and wanted.dtype.kind == "f":
                    tolerance = within * np.abs(wanted).max()
                    np.testing.assert_allclose(got, wanted, 0, tolerance, strict=True)
                else:
                    np.testing.assert_array_equal(got, wanted, port.name, strict=True)
                assert port.shape in (wanted.shape, None) and port.dtype == wanted.dtype
        for result in ours.values():
            # Results that all saturate would agree whatever the arithmetic.
            assert len(np.unique(result)) > min(result.size // 4, 3)
        on_host = [step.op for step in network.placement if step.where == "host"]
        assert set(on_host) == host if isinstance(host, set) else on_host == list(host)
        return network

    return check


@pytest.fixture
def survives_saving(tmp_path, device, cli):
    """Asserts that the latest model that was written gives the same from a saved program."""

    def check(network, inputs):
        program = tmp_path / "model.tmc"
        assert cli("compile", tmp_path / "model.tflite", "-o", program).status == 0
        loaded = tm.load_program(program, device=device)
        network.reset()
        for _ in range(2):
            np.testing.assert_equal(loaded.run(inputs), network.run(inputs))
        assert loaded.placement == network.placement

    return check


@pytest.fixture
def refused(save):
    def check(builder, output, reason):
        with pytest.raises((tm.CompileError, ValueError), match=reason):
            read_model(save(builder.finish(output)))

    return check
