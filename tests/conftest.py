import functools
import os
import zlib
from typing import NamedTuple

import numpy as np
import pytest

from tilemac import assemble, disassemble
from tilemac.cli import main
from tilemac.compiler.passes import lower
from tilemac_build import tools
from tilemac_spec.commands import COMMAND_BYTES
from tilemac_spec.encoding import encode

# A developer's own default device must not decide what the tests run on.
os.environ.pop("TILEMAC_DEVICE", None)
# Tests import onnxruntime themselves, and it would send usage reports to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def encode_and_check(seen, commands):
    """Text has a line for each command, so one that has made the round trip need not again."""
    encoded = encode(commands)
    records = (encoded[at : at + COMMAND_BYTES] for at in range(0, len(encoded), COMMAND_BYTES))
    if new := [record for record in dict.fromkeys(records) if record not in seen]:
        assert assemble(disassemble(b"".join(new))) == b"".join(new)
        seen.update(new)
    return encoded


@pytest.fixture(scope="session", autouse=True)
def every_compiled_buffer_survives_disassembly():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lower, "encode", functools.partial(encode_and_check, set()))
        yield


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
