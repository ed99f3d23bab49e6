"""The standard taps follow the gateware."""

import pytest

from tilemac_build import BuildError
from tilemac_hw.export import Top
from tilemac_sim.probe import build
from tilemac_spec.config import PRESETS


def test_a_tap_on_a_signal_that_has_gone_fails_the_build(monkeypatch):
    model = "\twire<1> p_irq;\n\tvoid reset() override;\n"
    monkeypatch.setattr(build.cxxrtl, "write_model", lambda *_, **__: (model, []))
    monkeypatch.setattr(build, "STANDARD", ("irq", "engine.renamed"))
    with pytest.raises(BuildError, match=r"taps engine\.renamed"):
        build.library(Top(PRESETS["tiny"]))
