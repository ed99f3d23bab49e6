"""The microcode that the control core steps through for each of its first instructions."""

import importlib.resources
import itertools
import re

from tilemac.driver import Driver
from tilemac.transport import connect
from tilemac_fw.disassembly import disassemble
from tilemac_sim.probe.timeline import Timeline
from tilemac_spec.config import PRESETS

SHOWN = ("addi", "lw", "sw")
SOURCE = importlib.resources.files("sentinel_cpu") / "microcode.asm"
#: The address that the microcode ROM is given. Its word drives the core in the next cycle.
MICRO_PC = "control.core.cpu.control.sequencer.adr"


def read_microcode():
    """Each micro-instruction's text, by its address."""
    text = re.sub(r"//.*|^#.*|\\$", "", SOURCE.read_text(), flags=re.MULTILINE)
    lines, address = {}, 0
    for statement in text.rpartition("};")[2].split(";"):
        words = statement.split()
        if words[:1] == ["origin"]:
            address = int(words[1], 0)
        elif words:
            lines[address] = " ".join(words)
            address += 1
    return lines


probe = connect("sim:probe", PRESETS["tiny"])
timeline, tap = Timeline(probe), probe.record([MICRO_PC])
Driver(probe)
micro_pc, microcode = dict(tap.samples().rows()), read_microcode()

print(SOURCE)
wanted = set(SHOWN)
for fetch, following in itertools.pairwise(timeline.fetches()):
    text = disassemble(fetch.word, fetch.address)
    if (name := text.split()[0]) in wanted:
        wanted.remove(name)
        print(f"\n{name} takes {following.cycle - fetch.cycle} cycles: {text}")
        for cycle in range(fetch.cycle, following.cycle):
            print(f"  {micro_pc[cycle]:#04x}  {microcode[micro_pc[cycle]][:90]}")
