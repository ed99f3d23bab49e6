"""A filter that is called once for each sample, and keeps its taps from one call to the next."""

from tilemac_hw import hls

Sample = hls.Fixed(16, 1, rounding="rnd_conv", overflow="sat")
Samples = hls.Stream(Sample)
WEIGHTS = hls.table(Sample, [0.0101, 0.0593, 0.1702, 0.2604, 0.2604, 0.1702, 0.0593, 0.0101])


@hls.function(ii=1, partition={"taps": hls.complete()})
def fir_stream(x: Samples, y: Samples):
    taps = hls.static(Sample, len(WEIGHTS))
    for k in range(len(WEIGHTS) - 1, 0, -1):
        taps[k] = taps[k - 1]
    taps[0] = x.read()
    total = 0
    for k in range(len(WEIGHTS)):
        total += WEIGHTS[k] * taps[k]
    y.write(total)
