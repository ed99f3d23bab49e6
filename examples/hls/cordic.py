"""Cosine and sine by CORDIC, with no multiplier. The angle is in radians, within 1.74 of zero."""

import math

from tilemac_hw import hls

Angle = hls.Fixed(16, 2, rounding="rnd")
Inner = hls.Fixed(21, 3)
STEPS = 16
TURNS = hls.table(Inner, [math.atan(2**-i) for i in range(STEPS)])
#: Each step stretches the vector, so it starts short by as much.
START = math.prod(1 / math.hypot(1, 2**-i) for i in range(STEPS))


@hls.function(ii=1, unroll={"i": "full"})
def cordic(angle: Angle) -> (Angle, Angle):
    x, y, left = Inner(START), Inner(0), Inner(angle)
    for i in range(STEPS):
        if left >= 0:
            x, y, left = x - (y >> i), y + (x >> i), left - TURNS[i]
        else:
            x, y, left = x + (y >> i), y - (x >> i), left + TURNS[i]
        x, y, left = Inner(x), Inner(y), Inner(left)
    return x, y


#: One step's hardware, used sixteen times.
cordic_small = cordic.with_directives(name="cordic_small", ii="min", unroll={})
