"""All that the host says to the device for one submission, as the register port saw it."""

from by_hand import COMMANDS, A, B, open_tiny, run

from tilemac_sim.probe.timeline import Timeline
from tilemac_spec.encoding import encode
from tilemac_spec.registers import HOST

NAMES = {register.address: register.name for register in HOST}

driver = open_tiny("sim:probe")
timeline = Timeline(driver.transport)
run(driver, encode(COMMANDS), [A, B], (4, 4))

for cycle, write, address, value in timeline.mmio():
    name = NAMES.get(address, "ring")
    print(f"{cycle - timeline.start:5} {'write' if write else 'read ':5} {name:9} {value:#x}")
