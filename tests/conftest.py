import os
import zlib
from typing import NamedTuple

import numpy as np
import pytest

from tilemac.cli import main
from tilemac_build import tools

# A developer's own default device must not decide what the tests run on.
os.environ.pop("TILEMAC_DEVICE", None)


@pytest.fixture
def rng(request):
    """Random numbers that differ from test to test and never from run to run."""
    return np.random.default_rng(zlib.crc32(request.node.originalname.encode()))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """A cache of this test's own, under an awkward name. Tools and zig's libraries stay shared."""
    monkeypatch.setenv("PATH", tools.search_path())
    monkeypatch.setenv("ZIG_GLOBAL_CACHE_DIR", tools.zig().env["ZIG_GLOBAL_CACHE_DIR"])
    monkeypatch.setenv("TILEMAC_CACHE", str(tmp_path / "a caché"))
    return tmp_path / "a caché"


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Runs the `tilemac` command in this process: cli("info", "--json").out."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Run(ended.value.code or 0, *capsys.readouterr())

    return run
