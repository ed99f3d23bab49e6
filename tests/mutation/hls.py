"""Faults in the high-level synthesis compiler."""

from tests.mutation.mutant import Mutant, first

HLS = "hw/tilemac_hw/hls/"
COSIM, FIRST = "tests/hls/test_cosim.py", "tests/hls/test_first_attempts.py"
STREAMS, UNITS = "tests/hls/test_streams.py", "tests/hls/test_units_everywhere.py"

MUTANTS = [
    Mutant(
        "hls: a static misses what the call before is writing",
        HLS + "emit/datapath.py",
        "if written == cycle + here.schedule.ii else kept",
        "if written == cycle + here.schedule.ii + 1 else kept",
        (COSIM,),
    ),
    Mutant(
        "hls: a result that is written backwards goes straight to its port",
        HLS + "passes/ordered.py",
        "[np.argsort(np.concatenate(times))]",
        "[np.argsort(np.concatenate(words))]",
        first(FIRST, "the_report_says_why_a_port_needs_a_ram"),
    ),
    Mutant(
        "hls: a call that starts unasked holds up the results of the one before",
        HLS + "schedule/search.py",
        "if region is program.body and not certain:",
        "if region is program.body and not program.inputs:",
        first(STREAMS, "what_a_function_cannot_do_with_them"),
    ),
    Mutant(
        "hls: a LUT has five inputs",
        HLS + "schedule/luts.py",
        "_INPUTS = 4",
        "_INPUTS = 5",
        first(FIRST, "logic_is_timed_by_its_depth"),
    ),
    Mutant(
        "hls: a unit's hash leaves out the constants that it uses",
        HLS + "identity.py",
        "yield hex(value) if type(value) is int else value",
        "yield 0 if type(value) is int else value",
        first(UNITS, "a_unit_is_known_by_what_it_computes"),
    ),
]
