"""What the conformance suite does not show of `uio:`."""

import errno
import mmap
import os
import random
import select

import pytest

import tilemac as tm
from tilemac.transport import provenance, uio, uncached
from tilemac_spec.registers import HOST

from .serial.test_link import check_product
from .uio_bench import MEMORY, Kernel, served, uio_attributes

REGISTERS = range(0x4000_0000, 0x4001_0000)


@pytest.fixture(scope="module")
def uri():
    with served(dma_buffer=True) as uri:
        yield uri


def test_memory_from_u_dma_buf(uri, rng):
    with tm.open(uri) as device:
        assert device._driver.transport.memory == MEMORY
        check_product(device, rng, 70, 90, 33)


def test_one_process_at_a_time(uri, rng):
    with tm.open(uri) as device:
        with pytest.raises(tm.DeviceNotFound, match="is in use"):
            tm.open(uri)
        check_product(device, rng)
        transport = device._driver.transport
    transport.close()
    with pytest.raises(tm.DeviceNotFound, match="is closed"):
        transport.read([0])


def test_wait_takes_the_interrupt(uri, monkeypatch):
    monkeypatch.setattr(uio, "_MOMENT_SECONDS", 60)
    with tm.open(uri) as device:
        transport, taken, read = device._driver.transport, [], os.read
        while select.select([transport._file], [], [], 0.1)[0]:
            read(transport._file, 4)
        monkeypatch.setattr(os, "read", lambda *arguments: taken.append(read(*arguments)))
        [notices] = transport.read([HOST["notices"].address])
        transport.write(HOST["noticed"].address, [notices ^ 1])
        transport.wait()
        monkeypatch.undo()
    assert [len(count) for count in taken] == [4]


def test_a_device_with_no_interrupt_is_polled(uri, rng, monkeypatch):
    def refuse(file, data):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", refuse)
        with tm.open(uri) as device:
            check_product(device, rng)


def test_other_sources_are_reported(uri, monkeypatch):
    monkeypatch.setattr(provenance, "source_hash", lambda: 1)
    with pytest.warns(UserWarning, match="built from other sources"):
        tm.open(uri).close()


@pytest.mark.parametrize(
    ("regions", "options", "cause"),
    [
        ([], "", "is not a UIO device"),
        ([REGISTERS], "", r"no map 1 .*\?memory=udmabuf0"),
        ([REGISTERS, MEMORY], "?memory=map2", "no map 2"),
        ([REGISTERS[:4096], MEMORY], "", "registers take 65536"),
        ([REGISTERS, range(1 << 35, (1 << 35) + 8192)], "", "in the first 4 GiB"),
        ([REGISTERS, MEMORY[16:]], "", "whole pages"),
        ([REGISTERS], "?memory={folder}/udmabuf9", "there is no .*udmabuf9"),
        ([REGISTERS], "?memory={folder}/plain", "not a buffer of u-dma-buf"),
    ],
)
def test_a_wrong_device_tree_is_named_and_nothing_stays_locked(regions, options, cause):
    with Kernel() as kernel:
        (kernel.folder / "plain").touch()
        path, _ = kernel.device(uio_attributes(*regions), [])
        for _ in range(2):
            with pytest.raises(tm.DeviceNotFound, match=cause):
                tm.open(f"uio:{path}{options.format(folder=kernel.folder)}")


def test_the_registers_cannot_be_the_memory():
    with Kernel() as kernel, pytest.raises(ValueError, match="map0 holds the registers"):
        tm.open(f"uio:{kernel.device(uio_attributes(REGISTERS), [])[0]}?memory=map0")


def test_uncached_copies_at_every_alignment(monkeypatch):
    monkeypatch.setattr(uncached, "_STAGING_BYTES", 256)
    rng, mapped, expected = random.Random(0), mmap.mmap(-1, 4096), bytearray(4096)
    memory = uncached.UncachedMemory(mapped)
    spans = [(rng.randrange(3000), rng.choice([0, 1, 63, 64, 65, 700])) for _ in range(300)]
    for offset, size in [*spans, (0, 4096), (4095, 1), (4096, 0)]:
        expected[offset : offset + size] = data = rng.randbytes(size)
        memory.write(offset, memoryview(data))
        assert mapped[:] == expected
        memory.read(offset, memoryview(back := bytearray(size)))
        assert back == data
