"""The driver under threads, and under Ctrl-C."""

import contextlib
import itertools
import linecache
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tilemac.driver
from tests.driver.jobs import UNKNOWN_OPCODE, Product, busy_for, open_driver
from tilemac.errors import DeviceFault, TilemacError
from tilemac_spec.registers import HOST, HOST_RAM_BASE

DRIVER_FOLDER = str(Path(tilemac.driver.__file__).parent)


def test_four_threads_get_their_own_results_and_their_own_faults(driver, context):
    whole = context.largest_free

    def work(seed):
        rng = np.random.default_rng(seed)
        with driver.open_context(20_000) if seed % 2 else contextlib.nullcontext(context) as mine:
            for _ in range(8):
                products = [Product(mine, rng) for _ in range(12)]
                bad = mine.submit(mine.load(busy_for(1) * seed + UNKNOWN_OPCODE))
                for product in products:
                    product.check()
                with pytest.raises(DeviceFault, match=f"at command {seed} "):
                    bad.wait()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4), timeout=300))
    finally:
        sys.setswitchinterval(interval)
    assert context.largest_free == whole


def test_a_long_wait_does_not_shut_other_threads_out(rng):
    with open_driver("sim:verilator") as driver, ThreadPoolExecutor(1) as pool:
        long = driver.context.submit(driver.context.load(busy_for(60_000_000)))
        waiter = pool.submit(long.wait)
        for _ in range(5):
            driver.context.allocate(16).write(bytes(16))
            driver.counters()
        assert not long.reached
        driver.close()
        with pytest.raises(ValueError, match="is closed"):
            waiter.result(60)


def interrupt_at(step, action):
    """Run `action`, with Ctrl-C at the driver's `step`th line. False if it has fewer lines."""
    steps = itertools.count()

    def trace(frame, event, argument):
        code = frame.f_code
        if not code.co_filename.startswith(DRIVER_FOLDER):
            return None
        # Python never takes a signal between the end of a `with` block and the lock's release.
        on_with = linecache.getline(code.co_filename, frame.f_lineno).lstrip().startswith("with ")
        if event == "line" and not on_with and next(steps) == step:
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


def assert_unlocked(driver):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(driver.counters).result(60)


def test_ctrl_c_at_any_line_leaves_the_device_usable(uri, rng):
    with open_driver(uri, memory="4MiB", **({"latency": 1} if uri != "model" else {})) as driver:
        context = driver.context

        def action():
            bad = context.submit(context.load(UNKNOWN_OPCODE))
            Product(context, rng).check()
            with pytest.raises(DeviceFault):
                bad.wait()

        for step in itertools.count():
            earlier = Product(context, rng)
            interrupted = interrupt_at(step, action)
            Product(context, rng).check()
            earlier.check()
            if not interrupted:
                break
        assert step > 300
        assert_unlocked(driver)


def test_ctrl_c_while_a_context_opens_or_closes(rng):
    for step in itertools.count(0, 3):
        with open_driver("model", memory="64KiB") as driver:
            interrupted = interrupt_at(step, lambda: driver.open_context(4096).close())
            filler = driver.context.allocate(driver.context.largest_free - 1024)
            Product(driver.context, rng).check()
            filler.free()
            Product(driver.open_context(4096), rng).check()
        if not interrupted:
            break
    assert step > 300


def test_ctrl_c_while_the_firmware_is_started_again(rng):
    with open_driver("sim:verilator", latency=1) as driver:
        context, transport = driver.context, driver.transport
        for step in itertools.count(0, 3):
            driver.counters()  # By the end of this, the firmware is asleep.
            [asleep] = transport.read([HOST["core_fetch"].address])
            transport.write(HOST_RAM_BASE + asleep + 4, [0])
            # A job would be taken, and would end well, with no help from the firmware.
            victim, survivor = context.timestamp(), Product(context, rng)
            interrupted = interrupt_at(step, context.synchronize)
            later = Product(context, rng)
            survivor.check()
            later.check()
            with pytest.raises(TilemacError, match="illegal instruction"):
                victim.wait()
            if not interrupted:
                break
        assert step > 200
