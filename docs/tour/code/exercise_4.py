"""Exercise 4: teach the firmware to multiply. Edit firmware/tilemac_fw/src/requests.c."""

from by_hand import open_tiny

from tilemac_spec.mailbox import Entry

MULTIPLY = 0x3000_0000

driver = open_tiny("sim:probe")
for first, second in (6, 7), (0, 9), (127, 127), (0xDEADBEEF, 0x80001235):
    before = driver.transport.now()
    fence = driver.context.request(Entry(MULTIPLY, first, second))
    fence.wait()
    [reply] = driver.transport.read([fence.address + 4])
    print(f"{first} x {second} gave {reply}, in {driver.transport.now() - before} cycles")
    assert reply == first * second % 2**32, f"it should be {first * second % 2**32}"
print("solved")
