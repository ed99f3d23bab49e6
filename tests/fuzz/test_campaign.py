"""A short run of the fuzzer, and checks that it can reach each ending and can fail."""

import collections

import pytest

from tests.fuzz import campaign, chains, rounds
from tilemac.transport import units
from tilemac_sim.model import arithmetic, vector
from tilemac_sim.model.datapath import Datapath
from tilemac_sim.model.engine import Submission
from tilemac_spec.faults import Cause
from tilemac_spec.vector import Rounding

ROUNDS = {"tiny": 12, "odd": 12, "default": 4, "formats": 12, "floats": 28, "one-float": 12}
ROUNDS |= {"hls_units": 12}
TINY = campaign.CONFIGS["tiny"]


@pytest.mark.parametrize("name", ROUNDS)
def test_the_rtl_agrees_with_the_model(name):
    endings = collections.Counter()
    for seed in range(ROUNDS[name]):
        try:
            endings += campaign.play(seed, campaign.config_named(name))
        except rounds.Disagreement as error:
            error.add_note(campaign.replay_command(seed, name))
            raise
    assert endings["exact"] > endings.total() / 2
    if name != "default":
        reachable = {cause.name for cause in Cause if Cause.NONE < cause < Cause.WATCHDOG}
        assert set(endings) == reachable | {"exact", "race"}


@pytest.mark.parametrize("name", ["tiny", "odd", "floats"])
def test_chains_of_jobs_agree_with_the_model(name):
    kinds = collections.Counter()
    for seed in range(12):
        try:
            kinds += chains.play(seed, campaign.CONFIGS[name])
        except rounds.Disagreement as error:
            error.add_note(campaign.replay_command(seed, name))
            raise
    assert min(kinds["overlapping"], kinds["in turn"]) > 100
    assert {"UNKNOWN_OPCODE", "READ_OUTSIDE_WINDOW", "WRITE_ERROR"} <= set(kinds)


@pytest.mark.parametrize("seed", [151, 320])
def test_a_chain_holds_no_reduction_that_replaces_its_own_operand(seed):
    """These seeds draw one, which the model would report as a race."""
    assert "RACE" not in chains.play(seed, campaign.CONFIGS["floats"])


def test_a_wrong_byte_is_a_disagreement(monkeypatch):
    monkeypatch.setattr(Datapath, "fill", lambda *arguments: None)
    with pytest.raises(rounds.Disagreement, match=r"round 0: \d+ bytes differ"):
        campaign.play(0, TINY)


@pytest.mark.parametrize("rule", [Rounding.HALF_EVEN, Rounding.HALF_AWAY], ids=["even", "away"])
def test_a_wrong_tie_is_a_disagreement(monkeypatch, rule):
    def scale(values, multiplier, shift, rounding, early):
        rounding = Rounding.HALF_UP if rounding is rule else rounding
        return arithmetic.scale(values, multiplier, shift, rounding, early)

    monkeypatch.setattr(vector, "scale", scale)
    with pytest.raises(rounds.Disagreement, match="bytes differ"):
        for seed in range(ROUNDS["tiny"]):
            campaign.play(seed, TINY)


@pytest.mark.parametrize("which", range(4))
def test_each_of_the_hls_units_is_reached(monkeypatch, which):
    config = campaign.config_named("hls_units")
    right = units.function_of(spec := config.units[which])
    monkeypatch.setitem(units._functions, spec, lambda rows: right(rows) ^ 1)
    with pytest.raises(rounds.Disagreement, match="bytes differ"):
        for seed in range(ROUNDS["hls_units"]):
            campaign.play(seed, config)


def test_a_fault_that_the_model_does_not_list_is_a_disagreement(monkeypatch):
    def one_row_further(submission, rows):
        if miss := rows.first_beyond(TINY.accumulator_rows):
            submission._report([(Cause.OUTSIDE_ACCUMULATORS, miss[1] + 1)])

    monkeypatch.setattr(Submission, "_check_accumulators", one_row_further)
    with pytest.raises(rounds.Disagreement, match=r"the device reported .*OUTSIDE_ACCUMULATORS"):
        for seed in range(ROUNDS["tiny"]):
            campaign.play(seed, TINY)
