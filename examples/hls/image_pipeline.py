"""Three stages that work on one frame at the same time: blur it, find its edges, and mark them."""

from tilemac_hw import hls

HEIGHT, WIDTH = 8, 16
Pixel, Bit = hls.UInt(8), hls.UInt(1)
Pixels = hls.Stream(Pixel)


@hls.function(ii="min")
def blur(source: Pixels, sink: Pixels):
    """Weights of 1, 2 and 1 over each pixel and the two before it in its row."""
    for _ in range(HEIGHT):
        left = middle = 0
        for _ in range(WIDTH):
            right = source.read()
            sink.write((left + 2 * middle + right) >> 2)
            left, middle = middle, right


@hls.function(ii="min", pipeline={"x": 1})
def gradient(source: Pixels, sink: Pixels):
    """How far each pixel is from the one on its left, plus how far from the one above."""
    line = hls.static(Pixel, WIDTH)  # A static is not cleared, which would take a row's time.
    for y in range(HEIGHT):
        left = 0
        for x in range(WIDTH):
            pixel = source.read()
            size = abs(pixel - left) + abs(pixel - line[x])
            sink.write(min(size, 255) if x > 0 and y > 0 else 0)
            left = line[x] = pixel


@hls.function(ii="min")
def threshold(source: Pixels, level: Pixel, sink: hls.Stream(Bit)):
    for _ in range(HEIGHT * WIDTH):
        sink.write(source.read() > level)


@hls.dataflow
def image_pipeline(pixels: Pixels, marks: hls.Stream(Bit)):
    smooth, slopes = hls.Stream(Pixel), hls.Stream(Pixel)
    blur(pixels, smooth)
    gradient(smooth, slopes)
    threshold(slopes, 40, marks)
