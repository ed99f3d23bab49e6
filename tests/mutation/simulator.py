"""Faults in the program that a simulator runs in place of the whole netlist."""

from tests.mutation.mutant import Mutant

SCHEDULE = "sim/tilemac_sim/schedule/"
PINS = "tests/sim/rtl/test_schedule.py::test_every_pin_agrees_with_the_unscheduled_design[cxxrtl]"
TESTS = "tests/sim/rtl/test_semantics.py", PINS

MUTANTS = [
    Mutant(
        "simulator: a pipeline sleeps before a change has passed through it",
        SCHEDULE + "activity.py",
        "        return deepest\n",
        "        return deepest // 2\n",
        TESTS[::-1],
    ),
    Mutant(
        "simulator: a register that is overwritten first is read with its new value",
        SCHEDULE + "order.py",
        'names = {name: f"o{name[1:]}" for name in overwritten}\n        item.rename(names)',
        'names = {name: f"o{name[1:]}" for name in overwritten}',
        TESTS,
    ),
]
