"""A kernel of two blocks, before and after the compiler gives its tiles addresses."""

from tilemac.compiler.passes.lower import lower, place
from tilemac.compiler.tile.builder import Kernel
from tilemac.compiler.tile.ir import Type, View
from tilemac.compiler.tile.printer import listing
from tilemac_spec.config import PRESETS
from tilemac_spec.encoding import decode_all

config = PRESETS["tiny"]
a = View(0, offset=0, rows=8, columns=4, pitch=4, type=Type.INT8)
b = View(1, offset=0, rows=4, columns=4, pitch=4, type=Type.INT8)
c = View(2, offset=0, rows=8, columns=4, pitch=16, type=Type.INT32)

kernel = Kernel()
for row in 0, 4:
    sums = kernel.dot(kernel.load(a.part(row, 4, 0, 4)), kernel.load(b))
    kernel.store(c.part(row, 4, 0, 4), sums)

print(kernel, listing(place(kernel, config)), sep="\n\n", end="\n\n")
for command in decode_all(lower(kernel, config).commands):
    print(f"{type(command).__name__:7} wait={command.wait.name} signal={command.signal.name}")
