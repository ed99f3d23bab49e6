"""Random kernels give the same arrays on a device as in the interpreter."""

import pytest

import tilemac as tm
from tests.language import random_floats, random_kernels


@pytest.mark.parametrize("first", [0, 100, 200])
def test_on_the_model(first):
    with tm.open("model", config=random_kernels.WITH_UNITS) as device:
        for seed in range(first, first + 100):
            random_kernels.check(device, seed)


def test_floats_on_the_model():
    with tm.open("model", config=random_floats.CONFIG) as device:
        for seed in range(300):
            random_floats.check(device, seed)


def test_floats_on_the_rtl():
    with tm.open("sim", config="transformer") as device:
        for seed in range(1000, 1040):
            random_floats.check(device, seed)


def test_on_the_rtl():
    with tm.open("sim") as device:
        for seed in range(1000, 1040):
            random_kernels.check(device, seed)
