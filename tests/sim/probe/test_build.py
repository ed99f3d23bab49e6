"""The standard taps follow the gateware."""

import dataclasses
import re

import pytest

from tilemac_build import BuildError
from tilemac_hw import export
from tilemac_hw.export import Top
from tilemac_sim.probe import build
from tilemac_spec.config import PRESETS


def test_a_tap_on_a_signal_that_has_gone_fails_the_build(monkeypatch):
    monkeypatch.setattr(build, "STANDARD", ("irq", "engine.renamed"))
    with pytest.raises(BuildError, match=r"taps engine\.renamed"):
        build.library(Top(PRESETS["tiny"]))


def test_every_tap_is_found_in_the_smallest_design():
    """With one context, some signals have no bits."""
    config = dataclasses.replace(PRESETS["tiny"], rows=2, cols=2, contexts=1, lanes=0)
    netlist = export.netlist(Top(config)).read_text()
    assert "attribute \\keep 1" in build._keep(netlist, re.compile(".*"))
