"""The matrix product of the docs: exact on any shape, and as fast as the library's."""

import numpy as np
import pytest

import tilemac as tm
from tests.language.kernels import anything, matmul, matmul_grid, product

SHAPES = [(1, 1, 1), (64, 64, 128), (65, 63, 129), (3, 130, 7), (100, 1, 300), (5, 4, 0), (0, 4, 4)]


@pytest.mark.parametrize(("M", "N", "K"), SHAPES)
def test_ragged_shapes(M, N, K, rng, both_ways):
    a, b = anything(rng, (M, K), np.uint8 if M % 2 else np.int8), anything(rng, (K, N))
    c = np.full((M, N), 77, np.int32)
    matmul[tm.cdiv(M, 64), tm.cdiv(N, 64)](a, b, c, BM=64, BN=64, BK=128)
    assert np.array_equal(c, product(a, b))


@pytest.mark.parametrize("config", ["tiny", "large", tm.Config(rows=6, cols=10, lanes=0)], ids=str)
def test_other_configs_and_odd_blocks(config, rng):
    a, b, c = anything(rng, (29, 50)), anything(rng, (50, 31)), np.empty((29, 31), np.int32)
    with tm.open("model", config=config) as device, device.profile() as profile:
        matmul[matmul_grid](a, b, c, BM=13, BN=7, BK=22, device=device)
    assert np.array_equal(c, product(a, b))
    assert (profile.macs, profile.passes) == (29 * 31 * 50, 1)


def test_it_keeps_up_with_the_library(rng):
    a, b = anything(rng, (2, 512, 512))
    c = np.empty((512, 512), np.int32)
    with tm.open("sim") as device:
        with device.profile() as ours:
            matmul[8, 8](a, b, c, BM=64, BN=64, BK=128, device=device)
        with device.profile() as library:
            assert np.array_equal(c, device.matmul(a, b))
    assert np.array_equal(c, product(a, b))
    assert library.cycles / ours.cycles >= 0.95
