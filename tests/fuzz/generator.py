"""Random valid commands that use every field, with no more tokens than they need."""

from tests.fuzz.floats import FloatCommands
from tests.fuzz.vectors import VectorCommands
from tilemac_sim.model import accesses
from tilemac_sim.model.accesses import Space
from tilemac_spec.commands import SLOTS, Fill, Load, Matmul, Scratchpad, Store, Unit, Width
from tilemac_spec.memory import BURST_BEATS
from tilemac_spec.vector import TABLE_BYTES

#: The size of the buffer that each slot is bound to. It is over a page, so bursts meet an edge.
BUFFER_BYTES = 6000


class Generator:
    """Commands confined to one arena of each on-chip memory, so that they often meet.

    Arenas are mostly small, and often touch an end of their memory. With `vector`, there are also
    commands for the vector unit, if the Config has one.
    """

    def __init__(self, rng, config, bases, *, vector=False):
        self.rng, self.config, self.bases = rng, config, bases
        vector = vector and config.lanes
        smallest = {
            Space.ACTIVATION: 8 * config.rows,
            Space.WEIGHT: 2 * config.rows * config.cols,
            Space.PARAMETER: 16 * config.cols,
        }
        if vector:
            smallest[Space.PARAMETER] = max(TABLE_BYTES, 4 * config.vector_columns)
        self.sizes = {Space.of(kind): kind.size(config) for kind in Scratchpad}
        self.arenas = {space: self._arena(smallest[space], self.sizes[space]) for space in smallest}
        self.sizes[Space.ACCUMULATORS] = config.accumulator_rows
        self.arenas[Space.ACCUMULATORS] = self._arena(8, config.accumulator_rows)
        self.vectors = VectorCommands(self) if vector else None
        self.floats = FloatCommands(self) if vector and config.float_lanes else None

    def _arena(self, smallest, size):
        growth = size if self.rng.random() < 0.02 else self.rng.uniform(1, 6)
        length = min(size, int(smallest * growth))
        start = self.between(0, size - length)
        return range(start, start + length)

    def between(self, low, high):
        """Any value, with the ends favoured."""
        return self.rng.choice((low, high, *[self.rng.randint(low, high)] * 3))

    def count(self, high, ones=0.5):
        return 1 if self.rng.random() < ones else self.rng.randint(1, max(1, high))

    def around(self, unit, limit):
        """A length up to `limit`, often at or beside a multiple of `unit`."""
        near = unit * self.rng.randint(1, 3) + self.rng.randint(-1, 1)
        return min(limit, self.rng.choice((near, self.rng.randint(1, 4 * unit))))

    def _byte(self):
        return self.between(-128, 127) if self.rng.random() < 0.5 else 0

    def place(self, region, width, counts, bits):
        """A start, and a stride for each count from the innermost, that fit rows in `region`."""
        extent, back, strides = width, 0, []
        for count in counts:
            if count == 1:
                strides.append(self.rng.choice((0, self.rng.getrandbits(bits))))
                continue
            most = (len(region) - extent) // (count - 1)
            anywhere = self.rng.randint(0, most)
            padded = extent + self.rng.randint(1, 5)
            stride = min(most, self.rng.choice((0, 1, extent, extent, padded, anywhere, anywhere)))
            extent += (count - 1) * stride
            if bits == 32 and self.rng.random() < 0.25:
                back += (count - 1) * stride
                stride = -stride % 2**32
            strides.append(stride)
        return region.start + back + self.between(0, len(region) - extent), strides

    def _scratchpad_write(self):
        target = self.rng.choice((*Scratchpad, Scratchpad.ACTIVATION, Scratchpad.WEIGHT))
        arena, bus = self.arenas[Space.of(target)], self.config.bus_bytes
        unit = self.rng.choice((2, bus, bus, self.config.cols, BURST_BEATS * bus))
        length = self.around(unit, min(len(arena), BUFFER_BYTES))
        rows = self.count(48 if length <= 2 * bus else 5, ones=0.3)
        planes = self.count(3, ones=0.6)
        local, (row_stride, plane_stride) = self.place(arena, length, (rows, planes), 24)
        shape = {"target": target, "local": local, "length": length, "rows": rows, "planes": planes}
        return shape | {"local_row_stride": row_stride, "local_plane_stride": plane_stride}

    def in_buffer(self, width, rows, planes):
        offset, (row, plane) = self.place(range(BUFFER_BYTES), width, (rows, planes), 32)
        slot = self.rng.randrange(SLOTS)
        return {"slot": slot, "offset": offset, "row_stride": row, "plane_stride": plane}

    def load(self):
        shape = self._scratchpad_write()
        if self.config.transpose and self.rng.random() < 0.25:
            shape |= self._transposed(self.arenas[Space.of(shape["target"])], shape)
        source = self.in_buffer(shape["length"], shape["rows"], shape["planes"])
        return Load(**shape, **source, flip=self.rng.random() < 0.3)

    def _transposed(self, arena, shape):
        """What changes if a load of this shape transposes."""
        width, bus = self.rng.choice(list(Width)), self.config.bus_bytes
        stride = width.nbytes + bus * self.rng.choice((0, 1, 1, 2, 3))
        elements = min(-(-shape["length"] // width.nbytes), (len(arena) - width.nbytes) // stride)
        extent = max(0, elements - 1) * stride + width.nbytes
        if elements <= 1:
            elements, stride = 1, stride + bus * self.rng.getrandbits(self.rng.choice((0, 17)))
        local, strides = self.place(arena, extent, (shape["rows"], shape["planes"]), 24)
        fields = {"local_row_stride": strides[0], "local_plane_stride": strides[1], "local": local}
        length = min(elements * width.nbytes, BUFFER_BYTES)
        return fields | {"length": length, "element_width": width, "local_element_stride": stride}

    def fill(self):
        return Fill(**self._scratchpad_write(), value=self.between(-128, 127))

    def matmul(self):
        rows, arenas, formats = self.config.rows, self.arenas, self.config.formats
        depthwise = self.config.depthwise and self.rng.random() < 0.3
        format = self.rng.choice(formats) if len(formats) > 1 and not depthwise else formats[0]
        step, vector = format.step(rows), format.vector_bytes(rows)
        accumulators = arenas[Space.ACCUMULATORS]
        points = self.count(min(len(accumulators), self.rng.choice((3, rows + 8))), ones=0.2)
        lines = self.count(min(3, len(accumulators) // points), ones=0.6)
        taps_x, taps_y, tiles = self.count(3, 0.7), self.count(3, 0.7), self.count(3)
        depth = self.around(max(2, step), len(arenas[Space.ACTIVATION]) // vector * step)
        lead_points = lead_lines = gap = 0
        if depthwise:
            depth = self.between(1, rows)
            lead_points, lead_lines = (self.rng.choice((0, 0, 1, 1, 2, 5)) for _ in range(2))
            (line_stride,) = self.place(accumulators, points, (lines,), 16)[1]
            gap = max(0, line_stride - points)
        steps, outer = -(-depth // step), (taps_x, taps_y, tiles)
        row_bytes, stored = self.config.cols * format.nbytes, format.stored_rows(min(step, depth))

        fields = {"points": points, "lines": lines, "depth": depth, "format": format}
        fields |= {"taps_x": taps_x, "taps_y": taps_y, "tiles": tiles, "accumulator_gap": gap}
        fields |= {"depthwise": depthwise, "lead_points": lead_points, "lead_lines": lead_lines}
        vectors = lead_points + points, lead_lines + lines
        for operand, width, loops, counts in (
            ("activation", steps * vector, ("point", "line"), vectors),
            ("weight", row_bytes, ("row", "step"), (stored, steps)),
        ):
            arena = arenas[Space[operand.upper()]]
            fields[operand], strides = self.place(arena, width, counts + outer, 24)
            for loop, stride in zip((*loops, "tap_x", "tap_y", "tile"), strides, strict=True):
                fields[f"{operand}_{loop}_stride"] = stride
            fields[f"{operand}_zero"] = self._byte()
        first, (stride,) = self.place(accumulators, lines * (points + gap) - gap, (tiles,), 16)
        accumulate = self.rng.random() < 0.5
        return Matmul(
            **fields, accumulator=first, accumulator_tile_stride=stride, accumulate=accumulate
        )

    def store(self):
        cols, parameters = self.config.cols, self.arenas[Space.PARAMETER]
        accumulators = self.arenas[Space.ACCUMULATORS]
        unit = self.rng.choice((2, cols, cols, BURST_BEATS * self.config.bus_bytes // 4))
        columns = self.around(unit, min(len(parameters), BUFFER_BYTES) // 4)
        rows = self.count(min(len(accumulators), 24 if columns <= cols else 4), ones=0.3)
        planes = self.count(3, ones=0.6)
        first, strides = self.place(accumulators, rows, (-(-columns // cols), planes), 16)
        add_bias = self.rng.random() < 0.5
        bias = self.place(parameters, 4 * columns, (), 24)[0]
        return Store(
            **self.in_buffer(4 * columns, rows, planes),
            columns=columns,
            rows=rows,
            planes=planes,
            accumulator=first,
            accumulator_tile_stride=strides[0],
            accumulator_plane_stride=strides[1],
            add_bias=add_bias,
            bias=bias if add_bias else self.rng.getrandbits(24),
        )

    def commands(self, count):
        """`count` commands without tokens. The mix varies, so that each queue sometimes fills."""
        makers = self.load, self.fill, self.matmul, self.store
        shares = 3, 1, 3, 3
        if vectors := self.vectors:
            makers, shares = (*makers, vectors.configure, vectors.vector), (*shares, 2, 6)
        if self.floats:
            makers, shares = (*makers, self.floats.command), (*shares, 20)
        weights = [share * self.rng.random() + 0.01 for share in shares]
        chosen = self.rng.choices(makers, weights, k=count)
        if vectors and vectors.vector in chosen:
            chosen.insert(self.rng.randint(0, chosen.index(vectors.vector)), vectors.configure)
        return [make() for make in chosen]

    def setup(self):
        """Commands that give every arena contents that depend on the buffers alone."""
        commands = []
        for target in Scratchpad:
            arena = self.arenas[Space.of(target)]
            for local in arena[::BUFFER_BYTES]:
                length, slot = min(BUFFER_BYTES, arena.stop - local), self.rng.randrange(SLOTS)
                commands.append(Load(target=target, local=local, length=length, slot=slot))
        if self.vectors:
            commands.append(self.vectors.setup())
        return self.with_tokens([*commands, self._digest(accumulate=False)])

    def _digest(self, *, accumulate):
        """A matmul over the arena of accumulators that reads up to 64 steps of the operands'."""
        rows, cols = self.config.rows, self.config.cols
        activations, weights = self.arenas[Space.ACTIVATION], self.arenas[Space.WEIGHT]
        points = len(self.arenas[Space.ACCUMULATORS])
        depth = min(len(weights) // cols, len(activations) // rows * rows, 64 * rows)
        if not accumulate:
            depth = rows
        slack = len(activations) - -(-depth // rows) * rows
        return Matmul(
            accumulate=accumulate,
            activation=activations.start,
            activation_point_stride=slack // (points - 1),
            weight=weights.stop - depth * cols,
            weight_row_stride=cols,
            weight_step_stride=rows * cols,
            accumulator=self.arenas[Space.ACCUMULATORS].start,
            points=points,
            depth=depth,
        )

    def reveal(self):
        """Commands that carry the arenas' contents into memory, where they can be compared."""
        cols, parameters = self.config.cols, self.arenas[Space.PARAMETER]
        accumulators = self.arenas[Space.ACCUMULATORS]
        rows = min(len(accumulators), BUFFER_BYTES // 2 // (4 * cols))
        first = self.between(accumulators.start, accumulators.stop - rows)
        columns = min(len(parameters), BUFFER_BYTES // 2) // 4
        return [
            self._digest(accumulate=True),
            Store(slot=0, accumulator=first, columns=cols, rows=rows, row_stride=4 * cols),
            Store(
                slot=0,
                offset=BUFFER_BYTES // 2,
                accumulator=first,
                columns=columns,
                add_bias=True,
                bias=parameters.start,
            ),
        ]

    def with_tokens(self, commands):
        """Order each pair of commands that conflict, and a few others."""
        touched = [accesses.of(command, self.config, self.bases) for command in commands]
        waited = {(sender, receiver): -1 for sender in Unit for receiver in Unit}
        for later, command in enumerate(commands):
            for earlier in reversed(range(later)):
                sender = commands[earlier].UNIT
                if sender is command.UNIT or earlier <= waited[sender, command.UNIT]:
                    continue
                if self.rng.random() < 0.03 or conflict(touched[earlier], touched[later]):
                    commands[earlier].signal |= command.UNIT
                    command.wait |= sender
                    waited[sender, command.UNIT] = earlier
        if self.rng.random() < 0.2:
            # Nothing takes these, and they must not outlive the submission.
            commands[-1].signal |= ~commands[-1].UNIT
        return commands


def conflict(first, second):
    return any(
        a.space is b.space and (a.writes or b.writes) and a.grid.first_shared(b.grid) is not None
        for a in first
        for b in second
    )
