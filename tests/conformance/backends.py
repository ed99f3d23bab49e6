"""The back ends that the conformance suite runs on. A new one is one more line in BACKENDS."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pytest

from tests.transport import uio_bench
from tests.transport.serial import lines
from tests.transport.udp import networks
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
    #: The only tests that it runs, if not all.
    only: tuple[str, ...] = ()

    @contextlib.contextmanager
    def record(self, config=None, options=""):
        with self.serve() if self.serve else contextlib.nullcontext(self.name) as uri:
            # A back end's own options come first.
            recorder = Recorder(uri + options.replace("?", "&" if "?" in uri else "?"), config)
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


#: What `make test` runs over each link, on a small board.
SHORT_PART = (
    "test_rows_round_a_burst",
    "test_every_pair_of_dtypes_is_one_pass",
    "test_bias_is_exact_even_where_int32_would_wrap",
    "test_enough_unwaited_jobs_to_wrap_the_ring",
    "test_results_are_operands",
    "test_a_closed_device_and_its_arrays",
    "test_an_unknown_option",
    "test_events_bracket_the_work_between_them",
)

BACKENDS = [
    Backend("model", presets=("tiny", "default", "large")),
    Backend("sim:verilator", presets=("tiny", "default", "large")),
    Backend("sim:cxxrtl", presets=("tiny", "default")),
    Backend("uio", serve=uio_bench.served),
    Backend("serial:small", serve=lines.served, guarded=False, only=SHORT_PART),
    Backend("udp:small", serve=networks.served, only=SHORT_PART),
    Backend(
        "udp:ulx3s-85f",
        max_bytes=32 * 1024,
        serve=partial(networks.served, "ulx3s-85f"),
        marks=(pytest.mark.boards,),
    ),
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
    Backend("sim?board=ulx3s-85f", max_bytes=1 << 20, marks=(pytest.mark.boards,)),
]
