"""Faults in the firmware, the compiler, the driver and the runtime. None needs a new simulator."""

from tests.mutation.mutant import Mutant, first

SOURCES = "firmware/tilemac_fw/src/"
COMPILER, DRIVER = "driver/tilemac/compiler/", "driver/tilemac/driver/"

FAULTS, CONTEXT = "tests/driver/test_faults.py", "tests/driver/test_context.py"
HEAP, MATMUL = "tests/driver/test_heap.py", "tests/compiler/test_matmul.py"
PASSES = ("tests/compiler/test_passes.py", MATMUL)
PRODUCTS = PASSES[::-1]
MAPS, GRAPHS = ("tests/compiler/test_maps.py",), "tests/compiler/graph/test_graphs.py"
NODES = "tests/compiler/graph/test_nodes.py"
FLOAT_FUSION = "tests/compiler/test_float_fusion.py"
FLOAT_BLOCKS = "tests/language/test_floats.py"
FLOAT_KERNELS = "tests/language/test_random.py::test_floats_on_the_model"


def float_map(name):
    """One test alone, since another of its file reads the docs, which are not copied."""
    return (f"tests/compiler/test_floats.py::test_{name}",)


MUTANTS = [
    Mutant(
        "firmware: a job of no commands is accepted",
        SOURCES + "main.c",
        "count - 1 < TM_MAX_COMMANDS",
        "count <= TM_MAX_COMMANDS",
        first(FAULTS, "the_firmware_checks_each_entry"),
    ),
    Mutant(
        "firmware: a request overtakes a stalled job",
        SOURCES + "main.c",
        "while (flight.running)",
        "if (flight.running)",
        first(FAULTS, "a_request_waits_while_a_stalled_job_is_stopped"),
    ),
    Mutant(
        "firmware: a fault is written to the newest entry",
        SOURCES + "faults.c",
        "entry_of(owner, owner->fence)",
        "entry_of(owner, owner->head - TM_ENTRY_BYTES)",
        first(FAULTS, "a_job_that_ends_at_once_after_a_fault_is_not_lost"),
    ),
    Mutant(
        "firmware: a fault's fence does not wait for the memory",
        SOURCES + "faults.c",
        "    await_quiet_memory();\n",
        "",
        first(FAULTS, "a_memory_that_never_answers_fails_each_job_promptly"),
    ),
    Mutant(
        "firmware: one window too many can be set",
        SOURCES + "requests.c",
        "kind - TM_REQUEST_WINDOW < TM_WINDOWS",
        "kind - TM_REQUEST_WINDOW <= TM_WINDOWS",
        first(FAULTS, "the_firmware_checks_each_entry"),
    ),
    Mutant(
        "firmware: start-up leaves variables uncleared",
        SOURCES + "start.S",
        "sw zero, 0(t1)",
        "sw zero, 0(t2)",
        ("tests/firmware/test_on_rtl.py",),
    ),
    Mutant(
        "compiler: no token guards a write after a read",
        COMPILER + "passes/tokens.py",
        "(wrote or access.writes)",
        "wrote",
        PRODUCTS,
    ),
    Mutant(
        "compiler: a token that is already implied is sent",
        COMPILER + "passes/tokens.py",
        "known = list(map(max, known, finished[needed]))",
        "known[after.index(needed)] = needed",
        PASSES,
    ),
    Mutant(
        "compiler: uint8's zero point is at the wrong end",
        COMPILER + "tile/layout.py",
        "return 128 if",
        "return 127 if",
        PRODUCTS,
    ),
    Mutant(
        "compiler: a dense load runs on to the end of its last pitch",
        COMPILER + "passes/selection.py",
        "1, (rows - 1) * source.pitch + length",
        "1, rows * source.pitch",
        PRODUCTS,
    ),
    Mutant(
        "compiler: a tile may end one place past its memory",
        COMPILER + "passes/allocate.py",
        "elif end > self.size:",
        "elif end > self.size + 1:",
        PASSES,
    ),
    Mutant(
        "compiler: a tile that is used again keeps its first lifetime",
        COMPILER + "passes/allocate.py",
        "max(held.needed_until,",
        "min(held.needed_until,",
        PASSES,
    ),
    Mutant(
        "compiler: a load after a store uses the stale copy",
        COMPILER + "passes/allocate.py",
        "held.overwritten or (read.start < written.stop and written.start < read.stop)",
        "held.overwritten",
        PASSES,
    ),
    Mutant(
        "compiler: a bias's footprint is in columns and not bytes",
        COMPILER + "passes/footprint.py",
        "in_parameters(command.bias, length)",
        "in_parameters(command.bias, command.columns)",
        PASSES,
    ),
    Mutant(
        "compiler: a tile has no room for its last whole vector",
        COMPILER + "tile/layout.py",
        "size = (rows - 1) * source_pitch + reach",
        "size = (rows - 1) * source_pitch + length",
        PASSES,
    ),
    Mutant(
        "compiler: a map runs at its store although its sums have changed",
        COMPILER + "vector/checks.py",
        "last <= op.tile.number",
        "True",
        MAPS,
    ),
    Mutant(
        "compiler: a ring's next lap starts over rows that are still to be read",
        COMPILER + "graph/line_buffers.py",
        "window.start - laps[-1].start < tallest",
        "window.start - laps[-1].start < tallest - 1",
        ("tests/compiler/graph/test_on_chip.py",),
    ),
    Mutant(
        "compiler: a tensor's bytes are reused by the layer that still reads it",
        COMPILER + "graph/memory.py",
        "*layer.outputs)), now)",
        "*layer.outputs)), now - 1)",
        first(GRAPHS, "random_networks_equal_the_oracle"),
    ),
    Mutant(
        "compiler: a fused node moves past the update of the state that it reads",
        COMPILER + "graph/fuse.py",
        "if isinstance(node, Update):",
        "if False:",
        first(NODES, "state_lasts_between_runs"),
    ),
    Mutant(
        "compiler: two terms that round differently share a map",
        COMPILER + "vector/fusion.py",
        "first.scale[2:] == second.scale[2:]",
        "True",
        first(NODES, "steps_that_one_map_would_get_wrong_take_two"),
    ),
    Mutant(
        "compiler: an offset that must saturate is folded into one that wraps",
        COMPILER + "vector/fusion.py",
        "if exact else None",
        "if True else None",
        first(NODES, "steps_that_one_map_would_get_wrong_take_two"),
    ),
    Mutant(
        "compiler: a program may have one command too many",
        COMPILER + "passes/lower.py",
        "commands >= 1 << INDEX_BITS",
        "commands > 1 << INDEX_BITS",
        first(MATMUL, "too_many_commands"),
    ),
    Mutant(
        "compiler: products that are unevenly spaced share a stack",
        COMPILER + "ops/matmul_stacks.py",
        "(steps == steps[:1]).all(axis=1)",
        "(steps == steps[:1]).any(axis=1)",
        first(MATMUL, "any_batch_of_small_products"),
    ),
    Mutant(
        "compiler: weights are prefetched over bytes that the array has yet to read",
        COMPILER + "graph/prefetch.py",
        "last_use[grains(local, local + length - 1)].max()",
        "last_use[grains(local, local + length - 1)].min()",
        ("tests/compiler/graph/test_one_lane.py",),
    ),
    Mutant(
        "float compiler: a repeated block's first load does not wait for the block before",
        COMPILER + "graph/repeats.py",
        "if not waits[first] >> shift & Unit.STORE:",
        "if False:",
        first("tests/compiler/graph/test_floats.py", "random_blocks_that_repeat_equal_the_oracle"),
    ),
    Mutant(
        "runtime: a level's product takes slices that are no neighbours",
        "driver/tilemac/runtime/numerics/levels.py",
        "return s + t, of_a.index(s) - position, of_b.index(t) - position",
        "return s + t, 0, 0",
        first("tests/runtime/test_ozaki.py", "the_device_sums_each_level"),
    ),
    Mutant(
        "float compiler: a comparison keeps its sense when its operands change places",
        COMPILER + "vector/float_fusion.py",
        "_MIRRORED.get(step, step) if place else step",
        "step",
        (FLOAT_KERNELS,),
    ),
    Mutant(
        "float compiler: a sign is folded into the value that a select passes over",
        COMPILER + "vector/float_fusion.py",
        '(last == "c" and x.operation is not Operation.SELECT)',
        'last == "c"',
        (FLOAT_FUSION, FLOAT_KERNELS),
    ),
    Mutant(
        "float compiler: a result takes the room of an operand that is read again",
        COMPILER + "passes/in_place.py",
        ".needed_until == now",
        ".needed_until >= now",
        float_map("groups_are_quantised_and_multiplied_without_going_through_memory"),
    ),
    Mutant(
        "float compiler: a result takes the room that a part of its operand lies in",
        COMPILER + "passes/in_place.py",
        "not any(part is held for part in parts)",
        "True",
        float_map("a_result_does_not_take_the_room_that_a_second_load_shares"),
    ),
    Mutant(
        "float compiler: rows are joined into one though they count their columns",
        COMPILER + "vector/float_selection.py",
        " or op.values[0] == COLUMN",
        "",
        float_map("each_row_counts_its_own_columns_though_the_rows_have_no_gaps"),
    ),
    Mutant(
        "float compiler: no token guards a row's reduction",
        COMPILER + "vector/footprint.py",
        "    if command.reduction:\n",
        "    if False:\n",
        float_map("a_reduction_waits_for_the_load_of_the_tile_that_it_lands_in"),
    ),
    Mutant(
        "float compiler: a transposing load reads memory after a store to it",
        COMPILER + "passes/transposes.py",
        "return overlaps and op.target.space == load.source.space",
        "return False",
        first(FLOAT_BLOCKS, "a_transpose_sees_what_was_loaded_and_not_what_was_stored_since"),
    ),
    Mutant(
        "float compiler: a later piece of a row wins a tie for the arg-max",
        "driver/tilemac/language/tracing/float_recorder.py",
        '"less_equal", peak, top',
        '"less", peak, top',
        first(FLOAT_BLOCKS, "the_first_largest_wins_across_an_arrays_edge"),
    ),
    Mutant(
        "driver: the fence register's wrap is not undone",
        DRIVER + "ring.py",
        "(register - position(self.reached)) % _POSITIONS //",
        "(register - position(self.reached)) //",
        (CONTEXT,),
    ),
    Mutant(
        "driver: a stopped job's memory is reused at once",
        DRIVER + "heap.py",
        "b.last_use.settled",
        "b.last_use.reached",
        first(FAULTS, "memory_is_not_reused_while_a_stopped_job_may_still_reach_it"),
    ),
    Mutant(
        "driver: a copy may run one byte past its buffer",
        DRIVER + "heap.py",
        "<= self.nbytes - view.nbytes:",
        "<= self.nbytes - view.nbytes + 1:",
        first(HEAP, "misuse"),
    ),
    Mutant(
        "overlap: the launcher lets a product load what the one before writes",
        "driver/tilemac/runtime/launch.py",
        " or last[0] in awaited",
        "",
        (
            "tests/runtime/test_overlap.py::test_a_product_waits_for_a_bias_that_the_one_before_makes",
        ),
    ),
]
