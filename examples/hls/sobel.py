"""A Sobel filter with two line buffers. The frame itself is never stored."""

from tilemac_hw import hls

Pixel = hls.UInt(8)


def for_size(height, width):
    @hls.function(
        ii="min",
        pipeline={"x": 1},
        partition={"above": hls.complete(dim=0), "window": hls.complete()},
    )
    def sobel(image: hls.Array(Pixel, height, width)) -> hls.Array(Pixel, height - 2, width - 2):
        above, window = hls.zeros(Pixel, 2, width), hls.zeros(Pixel, 3, 3)
        edges = hls.zeros(Pixel, height - 2, width - 2)
        for y in range(height):
            for x in range(width):
                column = above[0][x], above[1][x], image[y][x]
                above[0][x], above[1][x] = column[1:]
                for r in range(3):
                    window[r][0], window[r][1], window[r][2] = window[r][1], window[r][2], column[r]
                if y >= 2 and x >= 2:
                    across = down = 0
                    for k, weight in enumerate((1, 2, 1)):
                        across += weight * (window[k][2] - window[k][0])
                        down += weight * (window[2][k] - window[0][k])
                    edges[y - 2][x - 2] = min(abs(across) + abs(down), 255)
        return edges

    return sobel


sobel = for_size(480, 640)
sobel_small = for_size(6, 10)
