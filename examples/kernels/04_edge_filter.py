"""A kernel that the library lacks: Sobel's edge strength, through a curve, in one pass of an image.

It is no matrix product, and uses only the vector unit.
"""

import numpy as np

import tilemac as tm
import tilemac.language as tl

SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])


def correlate(image, top, left, shape, taps):
    """Python's loop and branch run while the kernel compiles, so a tap of zero costs nothing."""
    total = 0
    for (down, across), weight in np.ndenumerate(taps):
        if weight:
            # At the image's border this block is partly outside, and holds zeros there.
            total += tl.load(image, (top + down - 1, left + across - 1), shape) * weight
    return total


@tm.jit
def edges(image, curve, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    top, left = tl.program_id(0) * ROWS, tl.program_id(1) * COLUMNS
    across = correlate(image, top, left, (ROWS, COLUMNS), SOBEL)
    down = correlate(image, top, left, (ROWS, COLUMNS), SOBEL.T)
    strength = ((abs(across) + abs(down)) >> 2).to(tl.uint8)
    tl.store(out, (top, left), tl.lookup(tl.load(curve, 0, 256), strength))


# A bright disc, and a curve that lifts faint edges.
height, width = 45, 150
y, x = np.ogrid[:height, :width]
image = np.where(np.hypot(y - 22, (x - 75) / 3) < 17, 200, 0).astype(np.uint8)
curve = np.rint(255 * np.sqrt(np.arange(256) / 255)).astype(np.uint8)

out = np.empty_like(image)
with tm.open() as device, device.profile() as profile:
    edges[tm.cdiv(height, 16), tm.cdiv(width, 80)](image, curve, out, 16, 80, device=device)

windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1), (3, 3))
strength = sum(abs((windows * taps).sum((2, 3))) for taps in (SOBEL, SOBEL.T))
assert np.array_equal(out, curve[np.minimum(strength >> 2, 255)])

for line in out.reshape(15, 3, 50, 3).max((1, 3)):
    print("".join(" .+#"[value // 64] for value in line))
if profile.cycles:
    print(f"{profile.cycles / image.size:.1f} cycles a pixel")
