"""Random valid FloatVectors, and float32 values that favour the corners of their arithmetic."""

import struct

import numpy as np

from tilemac_sim.model import accesses
from tilemac_sim.model.accesses import Space
from tilemac_spec.commands import Scratchpad
from tilemac_spec.floats import (
    FIRST_SOURCES,
    LATER_SOURCES,
    OPERANDS,
    SOURCE_BITS,
    FloatVector,
    Function,
    Operand,
    Operation,
    Reduction,
    Result,
    Source,
)

#: Biased exponents at which some step changes its ways.
_EDGES = (0, 1, 2, 31, 32, 63, 64, 102, 125, 126, 127, 129, 130, 133, 134, 150, 157, 158, 254, 255)
#: Ties, the ends of each range, and values whose sums, halves and squares meet those.
CORNERS = np.array(
    [
        *(0.0, -0.0, 1e-40, 2**-126, -(2**-126) - 2**-149, 2**-125 - 2**-149, 2**-63, 2**-24),
        *(
            0.5,
            -0.5,
            1 - 2**-24,
            1,
            -1,
            1 + 2**-23,
            1.5,
            2.5,
            -3.25,
            7.99,
            -8,
            126.5,
            127.5,
            -128.5,
        ),
        *(2**23 + 1, 2**31 - 128, 2**31, -(2**31), 2**33, 2**127, -(2**128) + 2**104),
        *(np.inf, -np.inf, np.nan),
    ],
    "<f4",
)


def float_bits(rng, near=127):
    """Mostly of a size with others `near` the same exponent, and often with few bits or many."""
    exponent = rng.choice((near, near, near + rng.randint(-4, 4), near + rng.randint(-27, 27)))
    if rng.random() < 0.1:
        exponent = rng.choice(_EDGES)
    fraction, cut = rng.getrandbits(23), rng.randint(0, 23)
    fraction = rng.choice((fraction, fraction, fraction >> cut << cut, 2**23 - 2**cut, 2**cut >> 1))
    return rng.getrandbits(1) << 31 | min(max(exponent, 0), 255) << 23 | fraction


def with_floats(rng, data):
    """`data` with most of its stretches made of such values, in each of the four alignments."""
    data = bytearray(data)
    for start in range(0, len(data) - 260, 256):
        if rng.random() < 0.85:
            near = rng.choice((127, 127, 127, rng.choice(_EDGES)))
            few = [float_bits(rng, near) for _ in range(rng.choice((6, 64, 64)))]
            shift = rng.choice((0, 0, 0, 0, 1, 2, 3))
            struct.pack_into("<64I", data, start + shift, *rng.choices(few, k=64))
    return bytes(data)


class FloatCommands:
    """Makes them within the arenas of a Generator."""

    def __init__(self, generator):
        self._generator, self._rng, self._config = generator, generator.rng, generator.config
        arena = generator.arenas[Space.PARAMETER]
        self._words = range(-(-arena.start // 4), arena.stop // 4)

    def command(self):
        while True:
            command, in_place = self._any_command()
            sources = accesses.float_sources(command, self._config)
            targets = accesses.float_targets(command, self._generator.bases)
            pairs = [(t, s) for n, t in enumerate(targets) for s in sources + targets[:n]]
            if in_place:
                # Results may replace an operand, and reductions may not.
                results = targets[0]
                pairs = [
                    (t, s) for t, s in pairs if not (t is results and t.grid.is_same_as(s.grid))
                ]
            if all(t.grid.first_shared(s.grid) is None for t, s in pairs if t.space is s.space):
                return command

    def _any_command(self):
        rng, generator, config = self._rng, self._generator, self._config
        usual = rng.choice((2, max(2, config.vector_lanes), config.cols, 4 * config.cols))
        columns = generator.around(usual, len(self._words) // 2)
        most_rows = min(len(generator.arenas[Space.ACCUMULATORS]), 24 if columns <= 8 else 4)
        counts = generator.count(most_rows, ones=0.3), generator.count(3, ones=0.6)
        fields = {"columns": columns, "rows": counts[0], "planes": counts[1]}
        fields["operation"] = rng.choice((*Operation, *[Operation.ADD, Operation.SUBTRACT] * 3))
        for name in OPERANDS:
            sources = (*FIRST_SOURCES, *[Source.EACH] * 6)
            if name != "a":
                needed = fields["operation"] is Operation.SELECT and name in "bc"
                sources = (*LATER_SOURCES[1:], Source.EACH, *[Source.NONE] * 6 * (not needed))
            fields[name] = self._operand(rng.choice(sources), columns, counts)
        fields["function"] = rng.choice((*Function, *[Function.NONE] * 4))
        if rng.random() < 0.4:
            start, (stride,) = self._in_words(1, (counts[0] * counts[1],))
            fields |= {"reduced": start, "reduced_stride": stride}
            fields["reduction"] = rng.choice((*Reduction, Reduction.SUM, Reduction.SUM))
        command = FloatVector(**fields, **self._target(columns, counts))

        replaced = getattr(command, rng.choice(OPERANDS))
        in_place = replaced.source is Source.EACH and command.result.nbytes == 4
        if in_place and accesses.float_source(command, replaced, config).grid.nests:
            command.to_scratchpad, command.target = True, Scratchpad.PARAMETER
            command.offset, command.row_stride, command.plane_stride = replaced.numbers
            return command, True
        return command, False

    def _in_words(self, width, counts):
        start, strides = self._generator.place(self._words, width, counts, 16)
        return 4 * start, [4 * stride for stride in strides]

    def _operand(self, source, columns, counts):
        generator = self._generator
        if source is Source.CONSTANT:
            return Operand(source | float_bits(self._rng) << SOURCE_BITS)
        if source.in_accumulators:
            tiles, (rows, planes) = -(-columns // self._config.cols), counts
            arena = generator.arenas[Space.ACCUMULATORS]
            start, strides = generator.place(arena, rows, (tiles, planes), 16)
        elif source.in_parameters:
            width = {Source.ROW: 1, Source.INT8: -(-columns // 4)}.get(source, columns)
            start, strides = self._in_words(width, counts)
        else:
            return Operand(source)
        return Operand.of(source, start, *strides)

    def _target(self, columns, counts):
        rng, generator = self._rng, self._generator
        result = rng.choice((*Result, *[Result.FLOAT32] * 3))
        target = rng.choice(list(Scratchpad))
        nbytes, arena = max(1, columns * result.nbytes), generator.arenas[Space.of(target)]
        fields = {"result": result, "target": target}
        if rng.random() < 0.6 or nbytes > len(arena):
            return fields | generator.in_buffer(nbytes, *counts)
        if result.nbytes == 4:
            fields["target"] = Scratchpad.PARAMETER
            offset, (row, plane) = self._in_words(columns, counts)
        else:
            offset, (row, plane) = generator.place(arena, nbytes, counts, 32)
        place = {"offset": offset, "row_stride": row, "plane_stride": plane}
        return fields | place | {"to_scratchpad": True, "slot": rng.randrange(16)}
