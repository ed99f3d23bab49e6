"""Functions whose descriptions as custom units were stored by released versions."""

from tilemac_hw import hls

Q = hls.Fixed(10, 6, overflow="sat")
SQUARES = hls.table(hls.UInt(16), [n * n for n in range(100)])


@hls.function
def halve(x: Q) -> hls.UFixed(8, 6):
    return abs(x) >> 1


@hls.function
def low_bits(x: hls.UInt(5)) -> hls.UInt(32):
    return x - 7


@hls.function(unroll={"i": 2}, partition={"row": hls.cyclic(3), "out": hls.cyclic(2)})
def differences(row: hls.Array(hls.Int(9), 6)) -> hls.Array(hls.Int(12), 4):
    out = hls.zeros(hls.Int(12), 4)
    for i in range(4):
        out[i] = 3 * row[i + 2] - row[i]
    return out


@hls.function(unroll={"b": "full"})
def scramble(x: hls.UInt(32)) -> hls.UInt(32):
    for b in range(16):
        x = (x >> 1) ^ (0xEDB88320 if x & 1 else b)
    return x


@hls.function(ii=3, clock_mhz=60)
def ratio(x: hls.Int(24)) -> hls.Int(32):
    return x * x * 77 // ((x & 15) + 1) + SQUARES[x % 100]


@hls.function
def every_other(row: hls.Array(hls.Int(8), 8)) -> hls.Array(hls.Int(8), 4):
    out, last = hls.zeros(hls.Int(8), 4), 0
    for i in range(8):
        if i & 1:
            out[i >> 1] = max(last, row[i])
        last = row[i]
    return out
