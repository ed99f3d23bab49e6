import pytest

from tilemac_sim.model.memory import Memory


def test_the_whole_address_space_starts_as_zeros_and_keeps_what_is_written():
    memory = Memory(2**32)
    memory.write(2**32 - 3, b"abc")
    assert memory.read(2**32 - 5, 5) == b"\0\0abc"
    into = bytearray(2)
    memory.read_into(2**32 - 2, memoryview(into))
    assert into == b"bc"


@pytest.mark.parametrize("address", [-1, 4095])
def test_an_access_outside_is_refused_whole(address):
    memory = Memory(4096)
    with pytest.raises(ValueError, match="do not lie in a memory of 0x1000 bytes"):
        memory.write(address, b"ab")
    assert not memory.array.any()


@pytest.mark.parametrize("size", [0, 100, 2**32 + 4096])
def test_a_bad_size_is_named(size):
    with pytest.raises(ValueError, match=f"not {size} bytes"):
        Memory(size)
