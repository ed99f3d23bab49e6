import numpy as np
import pytest

from tests.driver.jobs import SHORTEST, Product, busy_for
from tilemac.driver import heap
from tilemac.errors import OutOfDeviceMemory


def test_buffers_are_aligned_and_keep_their_own_bytes(context, rng):
    contents = [rng.bytes(nbytes) for nbytes in (0, 1, 63, 64, 65, 5000)]
    buffers = [context.allocate(len(data)) for data in contents]
    for buffer, data in zip(buffers, contents, strict=True):
        buffer.write(data)
    for buffer, data in zip(buffers, contents, strict=True):
        back = bytearray(len(data))
        buffer.read(back)
        assert back == data and buffer.address % 64 == 0


def test_offsets(context):
    buffer, back = context.allocate(8), bytearray(4)
    buffer.write(b"abcdefgh")
    buffer.write(b"XY", offset=6)
    buffer.read(back, offset=4)
    assert back == b"efXY"


def test_freed_neighbours_merge(context, rng):
    whole = context.largest_free
    buffers = [context.allocate(int(nbytes)) for nbytes in rng.integers(1, 5000, 30)]
    for index in rng.permutation(30):
        assert context.largest_free < whole
        buffers[index].free()
    assert context.allocate(whole).nbytes == whole


def test_a_dropped_buffer_is_freed_and_a_second_free_does_nothing(context):
    whole = context.largest_free
    context.allocate(whole)
    first = context.allocate(whole)
    first.free()
    second = context.allocate(whole)
    first.free()
    assert context.largest_free == 0 and second.nbytes == whole


def test_running_out_names_the_sizes(context):
    whole = context.largest_free
    with pytest.raises(OutOfDeviceMemory, match=f"{whole + 1:,} bytes.*{whole:,} are free"):
        context.allocate(whole + 1)


def test_a_buffer_freed_after_a_submission_is_not_reused_under_it(context, rng):
    context.submit(context.load(busy_for(3000)))
    product = Product(context, rng)
    product.buffers[0].free()
    product.buffers[1].free()
    others = [context.allocate(16) for _ in range(4)]
    for other in others:
        other.write(bytes(16))
    assert not product.fence.reached
    product.check()


def test_a_buffer_overwritten_after_a_submission_does_not_affect_it(context, rng):
    product = Product(context, rng)
    product.buffers[0].write(bytes(16))
    product.check()


def test_a_read_waits_for_the_submission(context, rng):
    product = Product(context, rng)
    np.testing.assert_array_equal(product.result(), product.expected)


def test_allocation_waits_for_busy_memory_and_evicts_commands(context, rng):
    whole = context.largest_free
    fence = Product(context, rng).fence
    assert context.largest_free == whole and not fence.reached
    everything = context.allocate(whole)
    assert fence.reached
    with pytest.raises(OutOfDeviceMemory, match="a command buffer of 64 bytes"):
        context.submit(context.load(SHORTEST))
    everything.free()
    Product(context, rng).check()


def test_commands_go_to_the_device_once_and_the_cache_is_bounded(driver, context, monkeypatch):
    uploads, write = [], driver.transport.write_memory
    monkeypatch.setattr(heap, "CACHED_BUFFERS", 2)
    monkeypatch.setattr(
        driver.transport,
        "write_memory",
        lambda address, data: (uploads.append(len(data) // 64), write(address, data)),
    )
    for count in (2, 3, 2, 3, 2, 4, 2, 3):
        context.submit(context.load(SHORTEST * count)).wait()
    assert [count for count in uploads if count > 1] == [2, 3, 4, 3]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda buffer: buffer.write(bytes(17)), "17 bytes at offset 0 do not fit"),
        (lambda buffer: buffer.write(bytes(8), 9), "8 bytes at offset 9 do not fit"),
        (lambda buffer: buffer.read(bytearray(1), -1), "offset -1"),
        (lambda buffer: buffer.read(bytes(1)), "read-only"),
        (lambda buffer: buffer.write(np.zeros(8, np.int8)[::2]), "contiguous"),
        (lambda buffer: (buffer.free(), buffer.write(b"x")), "has been freed"),
    ],
)
def test_misuse(context, misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse(context.allocate(16))
