"""The check on guard bytes can itself fail."""

import dataclasses

import numpy as np
import pytest

import tilemac as tm
from tilemac.runtime.matmul import jobs

from .guards import guard_results


@pytest.mark.parametrize("slip", [{"m": 4}, {"n": 4}], ids=["one row more", "one column more"])
def test_a_stray_write_is_caught(monkeypatch, slip):
    def compile_too_much(problem, config, compile_well=jobs.compile_matmul):
        return compile_well(dataclasses.replace(problem, **slip), config)

    monkeypatch.setattr(jobs, "compile_matmul", compile_too_much)
    with tm.open("model") as device, guard_results(device):
        with pytest.raises(AssertionError, match="stray writes"):
            device.matmul(*np.ones((2, 3, 3), np.int8))
