"""A rewrite of generated code says when it does not match as often as it should."""

import pytest

from tilemac_build import BuildError
from tilemac_hw import yosys


def test_a_rewrite_counts_its_matches():
    assert yosys.rewrite("^a", "b", "a\na\n", 2) == "b\nb\n"
    with pytest.raises(BuildError, match="2 times, where 3 were expected"):
        yosys.rewrite("^a", "b", "a\na\n", 3)


def test_verilog_in_an_unknown_style_is_refused(monkeypatch):
    text = "module top;\n\twire [-1:0] indented_with_a_tab;\nendmodule\n"
    monkeypatch.setattr(yosys, "run", lambda *_, **__: text)
    with pytest.raises(BuildError, match="0 times, where 1 were expected"):
        yosys.verilog("top.il")
