"""The firmware's ELF sections, and each instruction that the core runs from reset to main."""

from elftools.elf.elffile import ELFFile

from tilemac.driver import Driver
from tilemac.transport import connect
from tilemac_fw.build import firmware
from tilemac_fw.disassembly import disassemble
from tilemac_fw.image import Image
from tilemac_sim.probe.timeline import Timeline
from tilemac_spec.config import PRESETS

with firmware().open("rb") as file:
    elf = ELFFile(file)
    for section in list(elf.iter_sections())[1:]:
        in_ram = section["sh_flags"] & 2
        where = f"at {section['sh_addr']:#06x}" if in_ram else "not loaded"
        print(f"{section.name:16} {section['sh_size']:5} bytes {where}")
    [main] = elf.get_section_by_name(".symtab").get_symbol_by_name("main")

probe = connect("sim:probe", PRESETS["tiny"])
timeline = Timeline(probe)
Driver(probe)  # This loads the firmware, and lets the core out of reset.

image, fetches = Image(firmware()), timeline.fetches()
print()
for cycle, address, word in fetches:
    text = disassemble(word, address)
    print(f"{cycle - fetches[0].cycle:4}  {text:24} {image.locate(address)}")
    if address == main["st_value"]:
        print("main has begun")
        break
