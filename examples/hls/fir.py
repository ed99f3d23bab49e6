"""An 8-tap low-pass filter over a block of samples. It takes one sample a cycle."""

from tilemac_hw import hls

Sample = hls.Fixed(16, 1, rounding="rnd_conv", overflow="sat")
Block = hls.Array(Sample, 32)
TAPS = hls.table(Sample, [0.0101, 0.0593, 0.1702, 0.2604, 0.2604, 0.1702, 0.0593, 0.0101])


@hls.function(ii=32, unroll={"k": "full"}, partition={"window": hls.complete()})
def fir(x: Block) -> Block:
    window = hls.zeros(Sample, len(TAPS))
    y = hls.zeros(Sample, len(x))
    for n, sample in enumerate(x):
        for k in range(len(TAPS) - 1, 0, -1):
            window[k] = window[k - 1]
        window[0] = sample
        y[n] = sum(tap * held for tap, held in zip(TAPS, window, strict=True))
    return y
