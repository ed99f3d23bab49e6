"""The graph's Transpose uses the transposing load, and keeps the bus busy."""

import itertools

import numpy as np
import pytest

import tilemac as tm
from tilemac.compiler.graph.nodes import DTYPES, Graph, Tensor, Transpose
from tilemac.compiler.tile.ir import Type

from .loaded import LoadedGraph


@pytest.mark.parametrize("config", ["tiny", "default"])
@pytest.mark.parametrize("type", [Type.UINT8, Type.INT16, Type.FLOAT32])
def test_every_order_of_axes(config, type):
    rng = np.random.default_rng(0)
    with tm.open("model", config=config) as device:
        for axes in itertools.permutations(range(4)):
            x = rng.integers(0, 256, rng.permutation([rng.integers(1, 4), 2, 7, 75]))
            x = x.astype(DTYPES[type])
            source, y = Tensor("x", x.shape, type), Tensor("y", x.transpose(axes).shape, type)
            graph = Graph(
                (source,), (y,), (Transpose(name="t", inputs=(source,), output=y, axes=axes),)
            )
            assert (LoadedGraph(device, graph).run({"x": x})["y"] == x.transpose(axes)).all(), (
                x.shape,
                axes,
            )


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_a_device_array_is_transposed_near_the_bus_rate(dtype):
    x = np.random.default_rng(0).integers(-128, 128, (256, 384)).astype(dtype)
    with tm.open("sim") as device:
        resident = device.asarray(x)
        with device.profile() as profile:
            turned = resident.T
        assert (np.asarray(turned) == x.T).all()
        assert profile.cycles < 1.2 * x.nbytes / device.config.bus_bytes
