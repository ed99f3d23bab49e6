"""Faults in the gateware. A block's own bench goes first, because Icarus builds it in seconds."""

from tests.mutation.mutant import Mutant, first

ENGINE, CONTROL = "hw/tilemac_hw/engine/", "hw/tilemac_hw/control/"
FUZZ = "tests/fuzz/test_campaign.py::test_the_rtl_agrees_with_the_model[tiny]"
FLOATS, FLOAT_FUZZ = ENGINE + "vector/floats/", FUZZ.replace("[tiny]", "[floats]")
FLOAT_VALUES = "tests/fuzz/test_floats.py::test_the_rtl_gives_the_models_bits"
FAULTS, OVERLAP = "tests/driver/test_faults.py", "tests/driver/test_overlap.py"
CHAINS = "tests/fuzz/test_campaign.py::test_chains_of_jobs_agree_with_the_model[tiny]"
SDRAM, SDRAM_BENCH = "hw/tilemac_hw/soc/sdram/", "tests/hw/soc/sdram/test_memory.py"
SDRAM_TRAFFIC = first(SDRAM_BENCH, "reads_writes_and_the_host_all_at_once")


def bench(name):
    return f"tests/benches/test_benches.py::test_block[{name}-icarus]", FUZZ


MUTANTS = [
    Mutant(
        "array: a product is one bit too narrow",
        ENGINE + "matrix/array.py",
        'registers("product", PRODUCT,',
        'registers("product", range(-(2**15), 2**15),',
        bench("matrix_unit"),
    ),
    Mutant(
        "feeders: a byte is read as unsigned",
        ENGINE + "matrix/weights.py",
        "found[at : at + 8].as_signed()",
        "found[at : at + 8]",
        bench("matrix_unit"),
    ),
    Mutant(
        "feeders: a row is updated again a cycle before it settles",
        ENGINE + "matrix/activations.py",
        "[:bits] < window)",
        "[:bits] < window - 1)",
        bench("matrix_unit"),
    ),
    Mutant(
        "depthwise mode: a pass starts with the last one's activations",
        ENGINE + "matrix/depthwise.py",
        "Mux(west.swap, 0, register)",
        "register",
        first("tests/hw/engine/test_arrays.py", "each_depthwise_pass_filters_its_own_vectors"),
    ),
    Mutant(
        "depthwise mode: a pass with one lead does not wait for the last one's sums",
        ENGINE + "matrix/activations.py",
        "carry.lead_points.any() & carry.lead_lines.any()",
        "carry.lead_points.any() | carry.lead_lines.any()",
        bench("matrix_unit"),
    ),
    Mutant(
        "accumulators: a store reads the bank that the array is using",
        ENGINE + "accumulators.py",
        "read.ready.eq(~adds | (update.row[0] != read.row[0]))",
        "read.ready.eq(~adds | (update.row != read.row))",
        (FUZZ,),
    ),
    Mutant(
        "loops: a count of exactly one unit takes two steps",
        ENGINE + "loops.py",
        "(count[:bits] <= limit)",
        "(count[:bits] < limit)",
        bench("load_unit"),
    ),
    Mutant(
        "window check: the last page is left out",
        ENGINE + "ports.py",
        "(page <= window.last_page)",
        "(page < window.last_page)",
        bench("read_port"),
    ),
    Mutant(
        "window check: a read-only window can be written",
        ENGINE + "ports.py",
        "(window.writable if self._write else window.readable)",
        "(window.writable | window.readable)",
        bench("write_port"),
    ),
    Mutant(
        "write port: the beats owed after a fault keep their strobes",
        ENGINE + "ports.py",
        "Mux(self.halt, 0, self.beat.p.strobes)",
        "self.beat.p.strobes",
        bench("write_port"),
    ),
    Mutant(
        "read port: only DECERR counts as an error",
        ENGINE + "ports.py",
        "held.error.eq(bus.rresp[1])",
        "held.error.eq(bus.rresp[0])",
        bench("read_port"),
    ),
    Mutant(
        "packer: a spill of one byte is not flushed",
        ENGINE + "packer.py",
        "placed.p.last & placed.p.spill[0]",
        "placed.p.last & placed.p.spill[1]",
        bench("store_unit"),
    ),
    Mutant(
        "tokens: one given as another is taken is dropped",
        ENGINE + "tokens.py",
        "with m.If(self.take & ~self.give):",
        "with m.If(self.take):",
        bench("front_end"),
    ),
    Mutant(
        "decoder: a field's highest value is refused",
        ENGINE + "decode.py",
        "command[field.name] > field.high",
        "command[field.name] >= field.high",
        bench("front_end"),
    ),
    Mutant(
        "decoder: the first reserved bit is not checked",
        ENGINE + "decode.py",
        "bits[command.shape().size :].any()",
        "bits[command.shape().size + 1 :].any()",
        bench("front_end"),
    ),
    Mutant(
        "vector unit: a tie goes to the odd neighbour",
        ENGINE + "vector/scalers.py",
        "(rounding == Rounding.HALF_EVEN) & odd",
        "(rounding == Rounding.HALF_EVEN) & ~odd",
        bench("vector_unit"),
    ),
    Mutant(
        "vector unit: rounding up from the largest value wraps",
        ENGINE + "vector/scalers.py",
        "overflow | (whole == INT32_MAX)",
        "overflow",
        bench("vector_unit"),
    ),
    Mutant(
        "vector unit: the second operand gets a bias too",
        ENGINE + "vector/lanes.py",
        "settings.add_bias & ~term.second",
        "settings.add_bias",
        bench("vector_unit"),
    ),
    Mutant(
        "vector unit: no room is kept for the results in the lanes",
        ENGINE + "vector/unit.py",
        "depth=in_flight, slack=slack",
        "depth=in_flight, slack=5",
        bench("vector_unit"),
    ),
    Mutant(
        "vector unit: it starts while a Store still has values on their way",
        ENGINE + "store.py",
        " & ~unpacked.available",
        "",
        bench("vector_unit"),
    ),
    Mutant(
        "store unit: an answer that comes before its command's turn is lost",
        ENGINE + "answers.py",
        "written | early.available",
        "written",
        bench("vector_unit"),
    ),
    Mutant(
        "float lanes: a tie is rounded away from zero",
        FLOATS + "arithmetic.py",
        "half & (fraction[0] | rest.any())",
        "half",
        (FLOAT_VALUES, FLOAT_FUZZ),
    ),
    Mutant(
        "float lanes: the largest subnormal product is not rounded up to a normal one",
        FLOATS + "arithmetic.py",
        "(top == 0) & ~fraction.all()",
        "(top == 0)",
        (FLOAT_VALUES, FLOAT_FUZZ),
    ),
    Mutant(
        "float lanes: a sum loses the digits just below its largest term's",
        FLOATS + "reducer.py",
        'Mux(next_below, mine["high"], 0)',
        "0",
        (FLOAT_VALUES, FLOAT_FUZZ),
    ),
    Mutant(
        "float lanes: the last of equal values wins an arg-max",
        FLOATS + "reducer.py",
        'later["key"] > earlier["key"]',
        'later["key"] >= earlier["key"]',
        (FLOAT_VALUES, FLOAT_FUZZ),
    ),
    Mutant(
        "float lanes: the queue for memory overflows",
        FLOATS + "results.py",
        "self.room.eq(~(owed[-1] & remote))",
        "self.room.eq(1)",
        bench("float_unit"),
    ),
    Mutant(
        "float lanes: a load does not make way for their results",
        ENGINE + "load.py",
        "~self.claims.bit_select(carry.target, 1)",
        "1",
        (FLOAT_FUZZ,),
    ),
    Mutant(
        "float lanes: a row's value is read again in each step",
        FLOATS + "operands.py",
        "Mux(step.first.step, 0, by_row)",
        "Mux(step.first.step, 0, by_row & 1)",
        bench("float_unit"),
    ),
    Mutant(
        "transposing load: the line just past a scratchpad is no fault",
        ENGINE + "transpose.py",
        "(lines[lane] >= limit)",
        "(lines[lane] > limit)",
        bench("load_unit"),
    ),
    Mutant(
        "transposing load: a row that starts within a beat is placed as if it did not",
        ENGINE + "transpose.py",
        "place + self.skipped <",
        "place <",
        bench("load_unit"),
    ),
    Mutant(
        "control block: the second of two finished jobs is forgotten",
        CONTROL + "dispatcher.py",
        "finished = Signal(range(3))",
        "finished = Signal(range(2))",
        first(FAULTS, "a_job_that_ends_at_once_after_a_fault_is_not_lost"),
    ),
    Mutant(
        "control block: staging a job changes the running job's windows",
        CONTROL + "dispatcher.py",
        "table.select.eq(fires(self.engine.job))",
        "table.select.eq(self.engine.job.valid)",
        first(FAULTS, "a_fault_stops_one_submission_and_is_raised_to_its_waiter"),
    ),
    Mutant(
        "overlap: loads run ahead without the bit",
        ENGINE + "units.py",
        "lookahead.ahead & ~self.job.overlaps",
        "0",
        (CHAINS, OVERLAP),
    ),
    Mutant(
        "overlap: the next job's fault stops the running one",
        ENGINE + "units.py",
        "check.failed & ~self._apart()",
        "check.failed",
        first(OVERLAP, "a_fault_met_while_reading_ahead_is_the_later_jobs"),
    ),
    Mutant(
        "overlap: a token left over passes to the next job",
        ENGINE + "units.py",
        " & ~decoder.lingers",
        "",
        first(OVERLAP, "a_token_left_over_starts_nothing_in_the_next_job"),
    ),
    Mutant(
        "overlap: the taker lets misaligned bindings by",
        CONTROL + "taker.py",
        "m.Elif(self.found.any() &",
        "m.Elif(self.found[1] &",
        first(FAULTS, "the_firmware_checks_each_entry"),
    ),
    Mutant(
        "SDRAM: a row is closed too soon after a write",
        SDRAM + "controller.py",
        "words - 1 + timing.wr",
        "words - 2 + timing.wr",
        SDRAM_TRAFFIC,
    ),
    Mutant(
        "SDRAM: a write drives the data lines before the chip has left them",
        SDRAM + "controller.py",
        "words + timing.cas_latency + 1",
        "words + timing.cas_latency",
        SDRAM_TRAFFIC,
    ),
    Mutant(
        "SDRAM: refreshes come a cycle too far apart",
        SDRAM + "training.py",
        "Mux(cycles[-1], interval - 2,",
        "Mux(cycles[-1], interval - 1,",
        first(SDRAM_BENCH, "refreshes_come_at_their_interval"),
    ),
    Mutant(
        "SDRAM: the reader forgets the beats that are on their way",
        SDRAM + "managers.py",
        "_IN_FLIGHT = 8",
        "_IN_FLIGHT = 0",
        first(SDRAM_BENCH, "a_reader_that_stalls_loses_nothing_and_holds_up_nobody"),
    ),
    Mutant(
        "SDRAM: the sweep stops at the window's far edge",
        SDRAM + "sweep.py",
        "to_middle.eq(run[1:])",
        "to_middle.eq(run - 1)",
        first("tests/tools/flash/test_sdram.py", "the_sweep_ends_in_the_middle_of_the_window"),
    ),
]
