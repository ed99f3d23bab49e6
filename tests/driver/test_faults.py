import dataclasses
import pickle

import pytest

from tests.driver.jobs import PRODUCT, SHORTEST, UNKNOWN_OPCODE, Product, busy_for, open_driver
from tilemac.errors import DeviceFault
from tilemac_spec.commands import NOBODY, Fill, Load, Scratchpad, Store, Unit
from tilemac_spec.encoding import encode
from tilemac_spec.faults import Cause
from tilemac_spec.mailbox import MAX_COMMANDS, WATCHDOG_CYCLES, Entry, Request
from tilemac_spec.memory import PAGE_BYTES, Window
from tilemac_spec.registers import OVERLAP

LOAD = Load(target=Scratchpad.WEIGHT, local=0, length=4, slot=0)
STORE = Store(slot=0, accumulator=0, columns=1)


def fault_of(fence):
    with pytest.raises(DeviceFault) as caught:
        fence.wait()
    return caught.value


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (UNKNOWN_OPCODE, Cause.UNKNOWN_OPCODE),
        (b"\x02".ljust(64, b"\0"), Cause.BAD_FIELD),
        (encode([dataclasses.replace(STORE, wait=Unit.MATRIX)]), Cause.DEADLOCK),
        (encode([LOAD]), Cause.READ_OUTSIDE_WINDOW),
        (encode([STORE]), Cause.WRITE_OUTSIDE_WINDOW),
        (encode([Fill(target=Scratchpad.WEIGHT, local=4096, length=1)]), Cause.OUTSIDE_SCRATCHPAD),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_fault_stops_one_submission_and_is_raised_to_its_waiter(driver, context, rng, bad, cause):
    other = driver.open_context(4096)
    good = [Product(context, rng), Product(other, rng)]
    fence = context.submit(context.load(SHORTEST * 2 + bad))
    good += [Product(context, rng), Product(other, rng)]
    context.synchronize()
    for product in good:
        product.check()

    fault = fault_of(fence)
    assert (fault.cause, fault.command) == (cause, 2)
    assert all(text in str(fault) for text in (cause.name, "command 2", f"{fault.address:#x}"))
    assert vars(pickle.loads(pickle.dumps(fault_of(fence)))) == vars(fault)
    assert cause.name in driver.info()["log"][-1]


@pytest.mark.parametrize(("command", "cause"), [(LOAD, "READ_ERROR"), (STORE, "WRITE_ERROR")])
def test_an_error_response_from_memory(driver, context, rng, command, cause):
    beyond, buffer = driver.transport.memory.stop, context.allocate(4)
    context.set_window(1, Window(beyond // PAGE_BYTES, beyond // PAGE_BYTES, True, True))
    command = dataclasses.replace(command, offset=beyond - buffer.address)
    fault = fault_of(context.submit(context.load(encode([command])), [buffer]))
    assert (fault.cause.name, fault.command, fault.address) == (cause, 0, beyond)
    Product(context, rng).check()


@pytest.mark.parametrize(
    "entry",
    [
        Entry(0, 64, 0),
        Entry(MAX_COMMANDS + 1, 64, 0),
        Entry(OVERLAP, 64, 0),
        Entry(MAX_COMMANDS + 2, 64, 0),
        Entry(1, 96, 0),
        Entry(1, 64, 32),
        Entry(Request.WINDOW + 2, 64, 0),
    ],
)
def test_the_firmware_checks_each_entry(context, rng, entry):
    before, fence, after = Product(context, rng), context.request(entry), Product(context, rng)
    fault = fault_of(fence)
    assert (fault.cause, fault.address) == (Cause.BAD_SUBMISSION, entry.first)
    before.check()
    after.check()
    # With the engine idle, it is the gateware that sees the entry first.
    assert fault_of(context.request(entry)).cause == Cause.BAD_SUBMISSION


def test_a_job_that_ends_at_once_after_a_fault_is_not_lost():
    with open_driver("sim:verilator", latency=1) as driver:
        context = driver.context
        for _ in range(4):
            bad = context.submit(context.load(SHORTEST * 100 + UNKNOWN_OPCODE))
            context.submit(context.load(SHORTEST)).wait()
            assert fault_of(bad).command == 100


def test_commands_that_a_faulty_job_overwrote_are_sent_again(driver, context, rng):
    product = Product(context, rng)
    product.check()
    driver.transport.write_memory(product.fence.entry.first, UNKNOWN_OPCODE)
    fault_of(context.submit(context.load(UNKNOWN_OPCODE)))
    Product(context, rng).check()


def test_the_model_reports_a_race(rng):
    with open_driver("model") as driver:
        context = driver.context
        racy = encode([*PRODUCT[:3], dataclasses.replace(PRODUCT[3], wait=NOBODY)])
        fault = fault_of(context.submit(context.load(racy), Product(context, rng).buffers))
        assert (fault.cause, fault.command) == (Cause.RACE, 3)
        assert "commands 2 and 3 race for" in str(fault)
        Product(context, rng).check()


@pytest.mark.parametrize("latency", [10_000, 50_000])
def test_a_slow_memory_trips_nothing(rng, latency):
    with open_driver("sim:verilator", latency=latency) as driver:
        Product(driver.context, rng).check()


def test_a_command_that_outlasts_the_watchdog_and_the_timeout_trips_neither():
    with open_driver("sim:verilator", watchdog=1000) as driver:
        driver.transport.timeout = 50_000
        driver.context.submit(driver.context.load(busy_for(200_000))).wait()
        assert driver.counters()["load_busy"] == 200_000


def test_a_memory_that_never_answers_fails_each_job_promptly(rng):
    with open_driver("sim:verilator", stall=1) as driver:
        for product in [Product(driver.context, rng) for _ in range(2)]:
            start = driver.transport.now()
            assert fault_of(product.fence).cause == Cause.WATCHDOG
            assert driver.transport.now() - start < 2.1 * WATCHDOG_CYCLES
        assert "memory still owes an answer" in driver.info()["log"][-1]


def test_a_request_waits_while_a_stalled_job_is_stopped(rng):
    with open_driver("sim:verilator", stall=1, watchdog=3000) as driver:
        product, stamp = Product(driver.context, rng), driver.context.timestamp()
        assert fault_of(product.fence).cause == Cause.WATCHDOG
        stamp.wait()
        assert stamp.clock > 2 * 3000


def test_memory_is_not_reused_while_a_stopped_job_may_still_reach_it(rng):
    with open_driver("sim:verilator", latency=20_000, watchdog=1000) as driver:
        context = driver.context
        product = Product(context, rng)
        assert fault_of(product.fence).cause == Cause.WATCHDOG
        address = product.buffers[2].address
        product.buffers[2].free()
        meanwhile = context.allocate(64)
        assert meanwhile.address != address
        driver.transport.wait()
        context.timestamp().wait()
        assert context.allocate(64).address == address


@pytest.mark.parametrize(
    ("latency", "stall", "watchdog"), [(1, 0, None), (7, 0.5, None), (30, 0.9, 45), (60, 0.97, 110)]
)
def test_any_mix_of_entries_gets_each_its_own_outcome(rng, latency, stall, watchdog):
    """With a watchdog close to the memory's delay, jobs also revive as the firmware stops them."""
    seed = int(rng.integers(1 << 32))
    options = {"latency": latency, "stall": stall, "seed": seed, "watchdog": watchdog}
    with open_driver("sim:verilator", **options) as driver:
        contexts = [driver.context, *(driver.open_context(64 << 10) for _ in range(3))]
        made = []
        for _ in range(300):
            context, length = contexts[rng.integers(4)], int(rng.integers(8))
            match rng.integers(5):
                case 0:
                    made.append((context.timestamp(), None, None))
                case 1:
                    commands = context.load(SHORTEST * length + UNKNOWN_OPCODE)
                    made.append((context.submit(commands), length, None))
                case 2:
                    made.append((context.submit(context.load(SHORTEST)), None, None))
                case _:
                    product = Product(context, rng)
                    made.append((product.fence, None, product))
        for context in contexts:
            context.synchronize()

        stopped = [f for f, _, _ in made if f.error and f.error.cause == Cause.WATCHDOG]
        assert (0 < len(stopped) < 200) if watchdog else not stopped
        for fence, bad_command, product in made:
            if fence in stopped:
                continue
            if bad_command is not None:
                fault = fault_of(fence)
                assert (fault.cause, fault.command) == (Cause.UNKNOWN_OPCODE, bad_command)
            elif product:
                product.check()
            else:
                fence.wait()
