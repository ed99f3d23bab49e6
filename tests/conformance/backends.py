"""The back ends that the conformance suite runs on. A new one is one more line in BACKENDS."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pytest

from tests.transport import uio_bench
from tests.transport.serial import lines
from tilemac.tools.recording import Recorder
from tilemac_hw.boards.board import BOARDS

from .guards import guard_results


@dataclass(frozen=True)
class Backend:
    #: The URI, unless `serve` makes one.
    name: str
    #: The presets that it can be opened with. Hardware has its own Config, and so has none.
    presets: tuple[str, ...] = ()
    #: Cases whose operands and result pass this many bytes are left out.
    max_bytes: int | None = None
    #: Starts whatever must be running, such as a virtual board, and yields its URI. It is called
    #: for each opening, and two openings may overlap.
    serve: Callable[[], contextlib.AbstractContextManager[str]] | None = None
    #: Guard bytes triple the bytes moved, so on a slow link only the random products have them.
    guarded: bool = True
    marks: tuple[pytest.MarkDecorator, ...] = ()

    @contextlib.contextmanager
    def record(self, config=None, options=""):
        with self.serve() if self.serve else contextlib.nullcontext(self.name) as uri:
            recorder = Recorder(uri + options, config)
            with recorder.device:
                yield recorder

    @contextlib.contextmanager
    def open(self, config=None, options=""):
        with self.record(config, options) as recorder:
            yield recorder.device

    def guard(self, device):
        return guard_results(device) if self.guarded else contextlib.nullcontext()

    def require(self, nbytes):
        if self.max_bytes is not None and nbytes > self.max_bytes:
            pytest.skip(f"{self.name} leaves out cases of over {self.max_bytes} bytes")


BACKENDS = [
    Backend("model", presets=("tiny", "default", "large")),
    Backend("sim:verilator", presets=("tiny", "default", "large")),
    Backend("sim:cxxrtl", presets=("tiny", "default")),
    Backend("uio", serve=uio_bench.served),
    *(
        Backend(
            f"serial:{board}",
            max_bytes=32 * 1024,
            serve=partial(lines.served, board),
            guarded=False,
            marks=(pytest.mark.boards,),
        )
        for board in BOARDS
    ),
]
