"""A histogram. Two samples in a row may fall in one bin, so a count must be stored before the next
is loaded, and the loop takes two cycles a sample. Ask for one, and the compiler says why not."""

from tilemac_hw import hls

Count = hls.UInt(7)


@hls.function(pipeline={"sample": 2})
def histogram(samples: hls.Array(hls.UInt(8), 64)) -> hls.Array(Count, 16):
    counts = hls.zeros(Count, 16)
    for sample in samples:
        counts[sample >> 4] += 1
    return counts


#: With the counts in registers, there is no wait.
histogram_fast = histogram.with_directives(
    name="histogram_fast", ii=64, pipeline={"sample": 1}, partition={"counts": hls.complete()}
)
