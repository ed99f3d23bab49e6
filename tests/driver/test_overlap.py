"""What the engine does for a job while the one before it runs, and whose the faults then are."""

from dataclasses import replace

import numpy as np
import pytest

from tests.driver.jobs import PRODUCT, SHORTEST, UNKNOWN_OPCODE, Product, open_driver
from tests.driver.test_faults import LOAD, STORE, fault_of
from tilemac_spec.commands import Fill, Load, Matmul, Scratchpad, Store, Unit
from tilemac_spec.encoding import encode
from tilemac_spec.faults import Cause
from tilemac_spec.memory import PAGE_BYTES, Window
from tilemac_spec.registers import OVERLAP

#: A thousand cycles each, of the matrix unit and of the load unit. They share nothing.
LONG_MATMUL = Matmul(
    activation=2048, weight=2048, accumulator=64, weight_row_stride=0, points=50, depth=80
)
LONG_FILL = Fill(target=Scratchpad.PARAMETER, local=0, length=4000)


@pytest.fixture
def rtl():
    with open_driver("sim:verilator", memory="256KiB") as driver:
        yield driver


def cycles_of(driver, *jobs):
    before = driver.counters()["cycles"]
    for fence in [context.submit(encode(commands), [], flags) for context, commands, flags in jobs]:
        fence.wait()
    return driver.counters()["cycles"] - before


def late_product(context, rng):
    """Submits a product that uses its operands a thousand cycles after loading them."""
    return Product(context, rng, commands=[*PRODUCT[:2], LONG_MATMUL, *PRODUCT[2:]])


def test_loads_overlap_only_under_the_bit_and_fetching_always(rtl):
    first, second = ((rtl.context, [command]) for command in (LONG_MATMUL, LONG_FILL))
    alone = cycles_of(rtl, (*first, 0)) + cycles_of(rtl, (*second, 0))
    assert 2000 < cycles_of(rtl, (*first, 0), (*second, 0)) < alone - 70
    assert cycles_of(rtl, (*first, 0), (*second, OVERLAP)) < 1250


def test_without_the_bit_a_load_sees_what_the_job_before_stored(context, rng):
    first, copy = late_product(context, rng), context.allocate(64)
    commands = [
        Load(target=Scratchpad.PARAMETER, local=0, length=64, slot=0, signal=Unit.STORE),
        Store(wait=Unit.LOAD, slot=1, accumulator=64, columns=16, add_bias=True),
    ]
    context.submit(encode(commands), [first.buffers[2], copy]).wait()
    copy.read(found := np.empty((4, 4), np.int32))
    np.testing.assert_array_equal(found, first.expected)


def test_the_bit_says_nothing_of_another_contexts_job(rtl, rng):
    other = rtl.open_context(4096)
    # Each overwrites the other's operands, and lies outside the other's windows.
    for product in [late_product(other, rng), Product(rtl.context, rng, flags=OVERLAP)]:
        product.check()
    assert cycles_of(rtl, (other, [LONG_MATMUL], 0), (rtl.context, [LONG_FILL], OVERLAP)) > 2000


@pytest.mark.parametrize("flags", [0, OVERLAP])
@pytest.mark.parametrize("cause", ["UNKNOWN_OPCODE", "READ_OUTSIDE_WINDOW", "READ_ERROR"])
def test_a_fault_met_while_reading_ahead_is_the_later_jobs(driver, context, rng, cause, flags):
    beyond, buffer = driver.transport.memory.stop, context.allocate(4)
    context.set_window(1, Window(beyond // PAGE_BYTES, beyond // PAGE_BYTES, True, True)).wait()
    beyond += PAGE_BYTES * (cause == "READ_OUTSIDE_WINDOW")
    bad = encode([replace(LOAD, local=100, offset=beyond - buffer.address)])
    commands = encode([replace(LONG_FILL, length=1)]) + (bad if "READ" in cause else UNKNOWN_OPCODE)
    before, fence = late_product(context, rng), context.submit(commands, [buffer], flags)
    after = Product(context, rng)
    fault = fault_of(fence)
    assert (fault.cause.name, fault.command) == (cause, 1)
    before.check()
    after.check()


def test_a_fault_meets_the_same_end_in_whichever_cycle_the_job_before_finishes(rtl):
    context, buffer = rtl.context, rtl.context.allocate(4)
    transposing = replace(LOAD, local=4090, local_element_stride=5)
    for bad, cause in [(transposing, Cause.OUTSIDE_SCRATCHPAD), (replace(LOAD, slot=1), 4)]:
        for vectors in range(1, 128):
            first = replace(LONG_MATMUL, accumulator=0, points=vectors, depth=4)
            fences = [
                context.submit(encode([replace(LONG_MATMUL, depth=8), first])),
                context.submit(encode([bad]), [buffer], OVERLAP),
            ]
            fences[0].wait()
            assert fault_of(fences[1]).cause == cause


def test_a_job_that_was_read_ahead_of_one_that_faults_runs_whole(context, rng):
    commands = [replace(LONG_MATMUL, signal=Unit.STORE), replace(STORE, wait=Unit.MATRIX)]
    fence, after = context.submit(encode(commands)), Product(context, rng, flags=OVERLAP)
    fault = fault_of(fence)
    assert (fault.cause, fault.command) == (Cause.WRITE_OUTSIDE_WINDOW, 1)
    after.check()


def test_a_token_left_over_starts_nothing_in_the_next_job(context, rng):
    context.submit(encode([replace(LONG_FILL, length=1, signal=Unit.MATRIX), LONG_MATMUL]))
    Product(context, rng).check()


def test_the_model_reports_a_broken_promise(rng):
    with open_driver("model") as driver:
        context = driver.context
        first, second = Product(context, rng), Product(context, rng, flags=OVERLAP)
        with pytest.raises(Exception, match=r"activation scratchpad byte 0x0.* with OVERLAP"):
            second.check()
        third = Product(context, rng)
        fence = context.submit(encode([replace(LOAD, local=100)]), third.buffers[2:], OVERLAP)
        fault = fault_of(fence)
        assert (fault.cause, fault.address) == (Cause.RACE, third.buffers[2].address)
        first.check()


def test_the_model_reports_a_job_that_writes_the_next_ones_commands():
    with open_driver("model") as driver:
        context, buffer = driver.context, driver.context.allocate(4)
        (known := context.submit(SHORTEST)).wait()
        # Zeros, over bits that are zeros already.
        store = replace(STORE, offset=(known.entry.first + 60 - buffer.address) % 2**32)
        context.submit(encode([store]), [buffer]).wait()
        context.submit(SHORTEST).wait()
        context.submit(encode([store]), [buffer])
        assert "the next one's commands" in str(fault_of(context.submit(SHORTEST)))
