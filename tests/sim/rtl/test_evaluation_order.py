"""Yosys can put the design's logic in an order, without which `sim:cxxrtl` is ten times slower.

It orders whole signals, so one field of a struct that depends on another field is a loop to it.
"""

from tilemac_hw import export, yosys
from tilemac_sim.rtl import compiler, cxxrtl_eval
from tilemac_spec.config import PRESETS


def test_the_logic_settles_in_one_pass():
    netlist = export.netlist(export.Top(PRESETS["tiny"]))
    model = yosys.run(netlist, compiler.SIMPLIFY, writer="write_cxxrtl -g0 -O6", what="writing C++")
    first_line = cxxrtl_eval.rearrange(model, keep_state=False).partition("\n")[0]
    assert first_line == "#define SETTLES_IN_ONE_PASS 1"
