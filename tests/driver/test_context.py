import copy

import pytest

from tests.driver.jobs import PRODUCT, SHORTEST, Product, busy_for, open_driver
from tilemac.errors import DeviceFault, OutOfDeviceMemory, TilemacError
from tilemac_spec.encoding import encode
from tilemac_spec.faults import Cause
from tilemac_spec.mailbox import RING_ENTRIES
from tilemac_spec.memory import PAGE_BYTES, Window
from tilemac_spec.registers import HOST


def test_jobs_stay_right_as_the_ring_and_the_fence_register_wrap(driver, context, rng):
    products = [Product(context, rng) for _ in range(300)]
    for product in products:
        product.check()
    last = products[-1].fence.number
    [register] = driver.transport.read([HOST["fence"].of(0)])
    assert last > 256 and register == (last - 256) * 16


def test_submitting_does_not_wait_until_the_ring_is_full(context):
    fences = [context.submit(context.load(busy_for(1000))) for _ in range(RING_ENTRIES)]
    assert not any(fence.reached for fence in fences)
    context.submit(context.load(SHORTEST))
    assert fences[0].reached


def test_polling_alone_sees_a_fence_reached(context):
    fence = context.submit(context.load(SHORTEST))
    assert any(fence.done() for _ in range(100))


def test_a_slot_can_start_inside_a_buffer(context, rng):
    product = Product(context, rng)
    wide, back = context.allocate(200), bytearray(200)
    wide.write(bytes(200))
    context.submit(context.load(encode(PRODUCT)), [*product.buffers[:2], (wide, 101)]).wait()
    wide.read(back)
    assert back == bytes(101) + product.expected.tobytes() + bytes(35)


def test_timestamps_enclose_the_work_between_them():
    with open_driver("sim:verilator") as driver:
        context = driver.context
        before = context.timestamp()
        context.submit(context.load(busy_for(5000)))
        after = context.timestamp()
        after.wait()
        assert 5000 < after.clock - before.clock < 6000
        assert after.clock < driver.counters()["clock"]


def test_the_model_has_no_clock():
    with open_driver("model") as driver:
        stamp = driver.context.timestamp()
        stamp.wait()
        assert stamp.clock is None and "cycles" not in driver.counters()


def test_contexts_share_the_device_and_give_their_memory_back(driver, context, rng):
    whole = context.largest_free
    others = [driver.open_context(nbytes) for nbytes in (5000, 20_000, 9000)]
    assert [other.largest_free >= 5000 for other in others] == [True] * 3
    with pytest.raises(TilemacError, match="all 4 contexts"):
        driver.open_context(1)
    for product in [Product(each, rng) for _ in range(3) for each in (context, *others)]:
        product.check()
    del product

    others[1].close()
    remaining = context.largest_free
    with driver.open_context(10_000) as in_the_gap:
        assert context.largest_free == remaining
        Product(in_the_gap, rng).check()
    for other in others:
        other.close()
    assert context.largest_free == whole
    filler = context.allocate(whole - 1024)
    Product(context, rng).check()
    filler.free()


def test_rings_are_served_in_turn(driver, context):
    contexts = [context, driver.open_context(4096), driver.open_context(4096)]
    job = context.load(busy_for(2000))
    queues = [[each.submit(job) for _ in range(8)] for each in contexts]
    for queue in reversed(queues):
        queue[3].wait()
        assert all(other[1].reached and not other[7].reached for other in queues)


@pytest.mark.parametrize("culprit", [0, 1])
@pytest.mark.parametrize(
    ("slot", "command", "cause"),
    [(0, 0, Cause.READ_OUTSIDE_WINDOW), (2, 3, Cause.WRITE_OUTSIDE_WINDOW)],
)
def test_a_context_cannot_reach_another(driver, rng, culprit, slot, command, cause):
    contexts = [driver.context, driver.open_context(4096)]
    mine, theirs = Product(contexts[culprit], rng), Product(contexts[1 - culprit], rng)
    target = theirs.buffers[2].address
    stray = copy.deepcopy(PRODUCT)
    stray[command].offset = (target - mine.buffers[slot].address) % 2**32
    fence = contexts[culprit].submit(contexts[culprit].load(encode(stray)), mine.buffers)
    with pytest.raises(DeviceFault) as caught:
        fence.wait()
    assert (caught.value.cause, caught.value.command) == (cause, command)
    assert caught.value.address == target
    theirs.check()


def test_a_window_holds_from_its_place_in_the_ring(context, rng):
    writable = context.windows[0]
    before = Product(context, rng)
    context.set_window(0, writable._replace(writable=False))
    during = Product(context, rng)
    page = during.buffers[2].address // PAGE_BYTES
    context.set_window(1, Window(page, page, readable=False, writable=True))
    after = Product(context, rng)
    before.check()
    with pytest.raises(DeviceFault, match="a write outside"):
        during.fence.wait()
    assert not during.result().any()
    after.check()


def test_no_room_for_a_context(driver, context, rng):
    everything = context.allocate(context.largest_free)
    for nbytes in (4096, 1 << 40):
        with pytest.raises(OutOfDeviceMemory, match="no room for a context"):
            driver.open_context(nbytes)
    everything.free()
    Product(driver.open_context(4096), rng).check()


def test_misuse(driver, context):
    other = driver.open_context(4096)
    job, foreign = context.load(SHORTEST), other.allocate(1)
    for commands in (b"", bytes(65)):
        with pytest.raises(ValueError, match=f"{len(commands)} bytes are not"):
            context.load(commands)
    with pytest.raises(ValueError, match="belongs to another context"):
        context.submit(job, [foreign])
    with pytest.raises(ValueError, match="16 buffers, not 17"):
        context.submit(job, [None] * 17)
    with pytest.raises(ValueError, match="offset 2, outside"):
        other.submit(job, [(foreign, 2)])
    with pytest.raises(TypeError, match="slot 1 must be bound to a Buffer"):
        context.submit(job, [None, 64])
    with pytest.raises(ValueError, match="cannot allocate -1"):
        context.allocate(-1)
    other.close()
    for use in (lambda: other.submit(job), lambda: foreign.write(b"x"), other.timestamp):
        with pytest.raises(ValueError, match="the context is closed"):
            use()
    context.submit(job).wait()
