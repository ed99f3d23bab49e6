"""Random valid commands for the vector unit, with arithmetic that favours its corners.

Uniform fields would saturate nearly every result or shift it away, and would never make a tie.
"""

from tilemac_sim.model import accesses
from tilemac_sim.model.accesses import Space
from tilemac_spec.commands import Scratchpad
from tilemac_spec.encoding import layout
from tilemac_spec.vector import (
    INT32_MAX,
    INT32_MIN,
    TABLE_BYTES,
    Combine,
    Configure,
    Custom,
    Rounding,
    Vector,
    Width,
)

_OPERAND_FIELDS = ("accumulator", "first", "tap", "second", "slot", "target")


def with_corners(rng, data):
    """`data` with some stretches that hold extreme, small or round numbers at any alignment."""
    data = bytearray(data)
    for start in range(0, len(data), 64):
        if rng.random() < 0.4:
            few = rng.choice((b"\0\0\0\x80", b"\xff\xff\xff\x7f", b"\0\0\0\1\2", b"\0\xff\x40\x1f"))
            data[start : start + 64] = rng.choices(few, k=len(data[start : start + 64]))
    return bytes(data)


class VectorCommands:
    """Makes them within the arenas of a Generator."""

    def __init__(self, generator):
        self._generator, self._rng, self._config = generator, generator.rng, generator.config
        self._parameters = generator.arenas[Space.PARAMETER]

    def setup(self):
        """A command that sets all that the unit keeps between submissions."""
        flags = {"add_bias": True, "scale_by_column": True, "copy_table": True}
        return Configure(**flags, **self._copies(self._config.vector_columns))

    def configure(self):
        rng, held = self._rng, self._config.vector_columns
        fields = {"combine": rng.choice(list(Combine))}
        chances = {"add_bias": 0.3, "scale_by_column": 0.3, "look_up": 0.2, "copy_table": 0.15}
        fields |= {name: rng.random() < chance for name, chance in chances.items()}
        for prefix in ("", "second_", "output_"):
            fields[f"{prefix}multiplier"], fields[f"{prefix}shift"] = self._scale()
        for prefix in ("", "output_"):
            fields[f"{prefix}rounding"] = rng.choice(list(Rounding))
            nearly = min(31, max(0, fields[f"{prefix}shift"] - rng.randint(0, 2)))
            fields[f"{prefix}early"] = rng.choice((0, 0, 31, nearly, rng.randrange(32)))
        for name, bits in (("first", 32), ("second", 16), ("output", 16)):
            fields[f"{name}_offset"] = self._signed(bits) if rng.random() < 0.5 else 0
        if rng.random() < 0.4:
            ends = sorted((self._signed(32), self._signed(32)), reverse=rng.random() < 0.1)
            fields["low"], fields["high"] = rng.choice((ends, ends, (-128, 127), (0, INT32_MAX)))
        columns = rng.choice((0, held, held + 1, rng.randint(1, held), rng.randint(1, 2 * held)))
        return Configure(**fields, **self._copies(min(columns, len(self._parameters) // 4, 511)))

    def vector(self):
        while True:
            command = self._any_vector()
            *sources, target = accesses.of(command, self._config, self._generator.bases)
            shared = (target.grid.first_shared(s.grid) for s in sources if s.space is target.space)
            if all(address is None for address in shared):
                return command

    def _signed(self, bits):
        """An end of the range, or a number of any size within it."""
        high = 2 ** (bits - 1) if self._rng.random() < 0.4 else 2 ** self._rng.randrange(bits)
        return self._generator.between(-high, high - 1)

    def _scale(self):
        rng = self._rng
        if rng.random() < 0.3:
            return 1, 0
        if rng.random() < 0.15:
            return rng.choice((INT32_MIN, INT32_MAX, -1, 0, 1)), rng.choice((0, 1, 31, 32, 62, 63))
        if rng.random() < 0.5:
            # Only a few of the bits that this drops can be set, so many results are ties.
            zeros = rng.randrange(29)
            return rng.choice((1, -1, 3, -5)) << zeros, zeros + rng.randint(1, 3)
        multiplier = self._signed(32)
        return multiplier, max(0, multiplier.bit_length() + rng.choice((-2, 0, 3, 12, 25, 31)))

    def _copies(self, columns):
        sizes = dict.fromkeys(("biases", "multipliers", "shifts"), 4 * columns)
        places = {
            name: self._generator.place(self._parameters, size, (), 18)[0]
            for name, size in (sizes | {"table": TABLE_BYTES}).items()
        }
        return places | {"columns": columns}

    def _any_vector(self):
        rng, generator, config = self._rng, self._generator, self._config
        # What a command does not use must not matter.
        fields = {
            field.name: field.type(rng.randint(field.low, field.high))
            for field in layout(Vector)
            if field.name.startswith(_OPERAND_FIELDS) and rng.random() < 0.5
        }
        usual = rng.choice((2, max(2, config.vector_lanes), config.cols, config.vector_columns))
        columns = written = generator.around(usual, len(self._parameters) // 4)
        kind = Vector
        if config.units and rng.random() < 0.4:
            kind, fields["unit"] = Custom, rng.randrange(len(config.units))
            if not (unit := config.units[fields["unit"]]).elementwise:
                columns, written = unit.inputs, unit.outputs
        most_rows = min(len(generator.arenas[Space.ACCUMULATORS]), 16 if columns <= 8 else 4)
        counts = generator.count(most_rows, ones=0.3), generator.count(3, ones=0.6)
        fields |= {"columns": columns, "rows": counts[0], "planes": counts[1]}
        fields |= self._first(columns, counts) | self._target(written, counts)
        if rng.random() < 0.5:
            fields |= self._operand("second", columns, counts) | {"has_second": True}
        return kind(**fields)

    def _first(self, columns, counts):
        generator = self._generator
        if self._rng.random() < 0.6:
            taps = generator.count(4, ones=0.6), generator.count(3, ones=0.6)
            fields = self._operand("first", columns, counts + taps)
            return fields | {"taps_x": taps[0], "taps_y": taps[1]}
        tiles, (rows, planes) = -(-columns // self._config.cols), counts
        first, strides = generator.place(
            generator.arenas[Space.ACCUMULATORS], rows, (tiles, planes), 16
        )
        return {
            "from_accumulators": True,
            "accumulator": first,
            "accumulator_tile_stride": strides[0],
            "accumulator_plane_stride": strides[1],
        }

    def _operand(self, name, columns, counts):
        width = self._rng.choice(list(Width))
        start, strides = self._generator.place(self._parameters, columns * width.nbytes, counts, 18)
        names = f"{name}_row_stride", f"{name}_plane_stride", "tap_x_stride", "tap_y_stride"
        return {name: start, f"{name}_width": width} | dict(zip(names, strides, strict=False))

    def _target(self, columns, counts):
        rng, generator = self._rng, self._generator
        width, target = rng.choice(list(Width)), rng.choice(list(Scratchpad))
        arena, nbytes = generator.arenas[Space.of(target)], columns * width.nbytes
        if rng.random() < 0.55 or nbytes > len(arena):
            return {"width": width} | generator.in_buffer(nbytes, *counts)
        offset, (row, plane) = generator.place(arena, nbytes, counts, 32)
        place = {"offset": offset, "row_stride": row, "plane_stride": plane}
        return {"width": width, "to_scratchpad": True, "target": target} | place
