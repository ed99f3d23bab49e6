"""GELU in integers, by the polynomial of I-BERT (Kim and others, 2021). 256 stands for 1.0.

erf(u) is near sign(u) * (1 - 0.2888 * (min(|u|, 1.769) - 1.769) ** 2), with u = x / sqrt(2)
"""

import math

from tilemac_hw import hls

ONE = 256
KNEE = round(1.769 * math.sqrt(2) * ONE)
CURVE = round(0.2888 / 2 * 2**14)


def erf(x):
    """erf(x / sqrt(2)), with 14 fraction bits."""
    size = 2**14 - (CURVE * ((min(abs(x), KNEE) - KNEE) ** 2 >> 2) >> 14)
    return size if x >= 0 else -size


@hls.function(ii=1)
def gelu(x: hls.Int(16)) -> hls.Int(16):
    return (x * (2**14 + erf(x)) + 2**14) >> 15
