"""CRC-32, a byte a cycle. Pipelining unrolls the loop over the bits."""

from tilemac_hw import hls

POLYNOMIAL = 0xEDB88320


@hls.function(pipeline={"byte": 1})
def crc32(data: hls.Array(hls.UInt(8), 16)) -> hls.UInt(32):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (POLYNOMIAL if crc & 1 else 0)
    return ~crc
