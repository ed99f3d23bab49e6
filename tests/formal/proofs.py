"""`make formal`: each proof by induction, its cover traces, and the bugs that it must catch."""

import pytest

from tests.formal.memory_port import ReadProof, WriteProof
from tests.formal.overlap import BarrierProof, DispatcherProof, SequencerProof
from tests.formal.queues import QueueProof, TokenProof
from tests.formal.register_port import RegisterProof
from tests.formal.solver import planted, solve
from tilemac_hw import pipeline
from tilemac_hw.control import axi_lite, dispatcher
from tilemac_hw.engine import ports, sequencer, tokens

PROOFS = {
    "read_port": (ReadProof, ports),
    "write_port": (WriteProof, ports),
    "register_port": (RegisterProof, axi_lite),
    "queue": (QueueProof, pipeline),
    "tokens": (TokenProof, tokens),
    "sequencer": (SequencerProof, sequencer),
    "barrier": (BarrierProof, tokens),
    "dispatcher": (DispatcherProof, dispatcher),
}

#: Each bug's proof, a piece of the right source, and what replaces it.
BUGS = {
    "address_withdrawn_on_halt": (
        "read_port",
        'm.If(pin("ready"))',
        'm.If(pin("ready") | port.halt)',
    ),
    "any_beat_ends_a_read": ("read_port", " & bus.rlast", ""),
    "window_a_page_too_long": ("write_port", "<= window.last_page", "<= window.last_page + 1"),
    "burst_ends_before_it_begins": ("read_port", "& ordered", ""),
    "read_right_allows_writes": ("write_port", "window.writable", "window.readable"),
    "beats_unpaid_on_halt": ("write_port", "(self.beat.valid | self.halt)", "self.beat.valid"),
    "last_beat_unmarked": ("write_port", "bus.wlast.eq(last)", "bus.wlast.eq(last & ~self.halt)"),
    "response_withdrawn": ("register_port", "Mux(bus.we, port.bready, port.rready)", "port.bready"),
    "write_without_data": ("register_port", "port.awvalid & port.wvalid", "port.awvalid"),
    "item_dropped": ("queue", "items.r_en.eq(self.o.ready)", "items.r_en.eq(1)"),
    "room_overstated": ("queue", "depth - slack - 1", "depth - 1"),
    "token_invented": ("tokens", "self.count != 1", "self.count != 0"),
    "token_lost": ("tokens", "self.take & ~self.give", "self.take"),
    "next_jobs_fault_blamed": (
        "sequencer",
        "Mux(self.lookahead.ahead, 0, read.failed)",
        "read.failed",
    ),
    "spoilt_job_goes_on": ("sequencer", "job.ready.eq(~spoilt)", "job.ready.eq(1)"),
    "other_windows_read_ahead": ("sequencer", " & job.p.follows", ""),
    "next_job_starts_early": ("barrier", "odd ^ self.ahead", "odd"),
    "any_context_follows": ("dispatcher", " & (self.staged_context == context)", ""),
    "staged_jobs_fence_signalled": (
        "dispatcher",
        "(running_context == n)",
        "(self.staged_context == n)",
    ),
}

each_proof = pytest.mark.parametrize("name", PROOFS)


@each_proof
def test_holds_by_induction(name):
    kind, module = PROOFS[name]
    status, summary = solve(kind(module), name, "prove")
    assert status == "PASS", summary


@each_proof
def test_covers_are_reached(name):
    kind, module = PROOFS[name]
    status, summary = solve(kind(module, lemmas=False), f"{name}_cover", "cover")
    assert status == "PASS" and "reached cover statement" in summary, summary


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_breaks_a_claim(bug):
    name, right, wrong = BUGS[bug]
    kind, module = PROOFS[name]
    status, summary = solve(kind(planted(module, right, wrong), lemmas=False), bug, "bmc")
    assert status == "FAIL" and "failed assertion" in summary, summary
