"""A vector of length 1 in the direction of (x, y), by a square root and a reciprocal."""

from tilemac_hw import hls

Part, Length = hls.Fixed(10, 5), hls.UFixed(12, 5, rounding="rnd")
Scale, Unit = hls.UFixed(15, 6), hls.Fixed(10, 2, rounding="rnd")


@hls.function(ii=1)
def normalise(x: Part, y: Part) -> (Unit, Unit):
    length = hls.sqrt(x * x + y * y, Length)
    if length == 0:
        return 0, 0
    scale = hls.reciprocal(length, Scale)
    return x * scale, y * scale
