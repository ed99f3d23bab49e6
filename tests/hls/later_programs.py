"""Random programs with streams, statics, conditional ports, the bit operations and dataflow."""

from tests.hls.programs import Program


class LaterProgram(Program):
    """Streams are s0, s1, ...; static numbers k0, k1, ..."""

    def __init__(self, seed):
        super().__init__(seed)
        self.sources, self.sinks = [], []

    def small(self, whole):
        bits, signed = self.pick(3, 5, 8), self.chance(0.5)
        modes = f"rounding={self.pick('trn', 'trn_zero', 'rnd', 'rnd_conv', 'rnd_inf')!r}"
        modes += f", overflow={self.pick('wrap', 'sat')!r}"
        sizes = f"Int({bits}" if whole else f"Fixed({bits}, {self.rng.randint(-1, bits + 1)}"
        return f"hls.{'' if signed else 'U'}{sizes}, {modes})"

    def integer(self, depth):
        if depth <= 0 or self.chance(0.85):
            return super().integer(depth)
        a, b, low = self.integer(depth - 1), self.integer(depth - 1), self.rng.randrange(6)
        return self.pick(
            f"hls.bits({a}, {low + self.rng.randrange(5)}, {low})",
            f"hls.bits({a}, {b} & 7)",
            f"hls.concat(({a}, 3), ({b}, {low + 1}))",
            f"({a}).bit_count()",
            f"({a}).bit_length()",
            f"math.isqrt(abs(hls.Int(11)({a})))",
        )

    def fixed(self, depth):
        if depth <= 0 or self.chance(0.75):
            return super().fixed(depth)
        x, type = f"{self.small(False)}({self.fixed(depth - 1)})", self.small(self.chance(0.2))
        return self.pick(
            f"hls.sqrt(abs({x}){self.pick('', f', {type}', f', {type}')})",
            f"hls.reciprocal({x} or 1, {type})",
            f"hls.exp({x}, {type})",
        )

    def streams(self):
        if self.chance(0.4):
            return []
        self.sources = [self.name("s") for _ in range(self.pick(0, 1, 1, 2))]
        self.sinks = [self.name("s") for _ in range(self.pick(0, 1, 1, 2))]
        return [f"{name}: hls.Stream({self.type(True)})" for name in self.sources + self.sinks]

    def block(self, level, count):
        for _ in range(count):
            if self.sources + self.sinks and self.chance(0.3):
                self.access(level, self.rng.choice(self.sources + self.sinks))
            else:
                super().block(level, 1)

    def access(self, level, name):
        for word in self.pick([""], [""], ["if"], ["if", "else"], ["if", "elif"]):
            if word:
                self.write(level, "else:" if word == "else" else f"{word} {self.test(1)}:")
            if name in self.sinks:
                self.write(level + bool(word), f"{name}.write({self.integer(1)})")
            else:
                self.write(level + bool(word), f"{self.rng.choice(self.ints)} = {name}.read()")

    def open_loop(self, level, trips, *, plain=False):
        outermost = not self.counters
        name = super().open_loop(level, trips, plain=plain)
        if outermost and self.chance(0.3):
            self.directives["pipeline"][name] = self.pick(1, 2, 4)
        return name

    def body(self, inputs):
        for _ in range(self.pick(0, 1, 1, 2)):
            if self.chance(0.5):
                name = self.name("k")
                self.write(
                    1, f"{name} = hls.static({self.type(True)}, initial={self.pick(0, 1, -3)})"
                )
                self.write(1, f"{name}.value += {self.integer(1)}")
                self.ints.append(f"{name}.value")
            else:
                name = self.name("a")
                self.write(1, f"{name} = hls.static({self.array(name)}, initial={self.pick(0, 1)})")
        for name in self.sources + self.sinks:
            self.access(1, name)
        return super().body(inputs)

    def sweep(self, name):
        """Loops that may go past an array's ends, and touch it under a condition."""
        if self.chance(0.25):
            return super().sweep(name)
        shape, _, whole = self.arrays.pop(name)
        if self.chance(0.8):
            self.directives["partition"].pop(name, None)
        writes, style = name.startswith("out"), self.pick("margin", "margin", "stride", "shift")
        if writes and len(shape) == 1 and self.chance(0.35):
            return self.compact(name, shape[0], whole)
        indices, tests = [], []
        for level, size in enumerate(shape, 1):
            by = self.pick(0, 1, 2)
            trips = {"margin": size + by, "stride": 2 * size, "shift": size}[style]
            i = self.open_loop(level, trips, plain=True)
            self.directives["unroll"].pop(i, None)
            indices.append(f"{i} // 2" if style == "stride" else f"{i} - {by}")
            tests.append(f"{i} % 2 == {by % 2}" if style == "stride" else f"{i} >= {by}")
        level, item = 1 + len(shape), f"{name}[{', '.join(indices)}]"
        self.write(level, f"if {' and '.join(tests)}:")
        for word in self.pick([""], ["if"], ["if", "else"]):
            if word:
                self.write(level + 1, "else:" if word == "else" else f"if {self.test(1)}:")
            read = f"{self.rng.choice(self.ints)} += int({item})"
            self.write(level + 1 + bool(word), f"{item} = {self.value(whole)}" if writes else read)
        self.block(level, self.rng.randint(0, 1))
        return self.counters.clear()

    def compact(self, name, size, whole):
        self.write(1, "kept = 0")
        self.open_loop(1, size + 1, plain=True)
        self.write(2, f"if {self.test(1)} and kept < {size}:")
        self.write(3, f"{name}[kept] = {self.value(whole)}")
        self.write(3, "kept += 1")
        self.counters.clear()


class FrameProgram(LaterProgram):
    """Little but loops over its arguments and its results, which may then need no RAM."""

    def value(self, whole, depth=1):
        return super().value(whole, min(depth, 1))

    def test(self, depth):
        return super().test(0)

    def streams(self):
        return []

    def body(self, inputs):
        self.write(1, f"total = {self.ints[0]}")
        self.ints.append("total")
        waiting, self.arrays = self.arrays, {}
        for name in inputs:
            self.arrays[name] = waiting[name]
            self.sweep(name)
        results = {}
        for _ in range(self.pick(1, 2)):
            type = self.array(name := self.name("out"))
            self.write(1, f"{name} = hls.zeros({type})")
            self.sweep(name)
            results[name] = f"hls.Array({type})"
        results[" + ".join(self.ints)] = "hls.Int(40)"
        self.write(1, f"return {', '.join(results)}")
        return results


class RegionProgram(LaterProgram):
    """A chain of stages on streams. One may also hand a total to the last."""

    def stage(self, types, count, *, gives, takes):
        name, self.ints, self.fixeds = self.name("stage"), ["p", "q"], []
        self.directives = {"unroll": {}, "pipeline": {}, "partition": {}}
        ports = f"source: {types[0]}, sink: {types[1]}, q: hls.Int(8)"
        self.write(0, f"def {name}({ports}){' -> hls.Int(8)' * gives}:")
        self.write(1, "last = hls.static(hls.Int(9))")
        self.write(1, "p = last.value")
        if count > 1:
            self.open_loop(1, count, plain=True)
        level = 1 + (count > 1)
        self.write(level, "p = hls.Int(12)(p + source.read())")
        self.assign(level)
        for word in self.pick([""], [f"if {self.test(1)}:", "else:"]):
            if word:
                self.write(level, word)
            self.write(level + bool(word), f"sink.write({self.integer(2)})")
        self.counters.clear()
        self.write(1, "last.value = p")
        if gives:
            self.write(1, "return p + q")
        self.directives["ii"] = self.pick(None, "min", "min")
        self.write(0, f"{name} = hls.function(**{self.directives})({name})")
        return f"{'total = ' * gives}{name}({{}}, {{}}, {takes})"

    def source(self):
        self.lines += ["import math", "from tilemac_hw import hls", "TABLE = [3, -1, 4, 15]"]
        stages, count, total = self.pick(2, 3, 3), self.pick(1, 1, 3, 8), self.chance(0.4)
        types = [f"hls.Stream({self.type(True)})" for _ in range(stages + 1)]
        calls = [
            self.stage(
                types[n : n + 2],
                count,
                gives=total and n == 0,
                takes="total"
                if total and n == stages - 1
                else "q"
                if n == 0
                else self.pick("q", 5),
            )
            for n in range(stages)
        ]
        # A stage that waits for another's total, or for its turn at `q`, lets a whole call pile up.
        self.write(0, "@hls.dataflow(depth={'q': 64})")
        self.write(0, f"def program(s0: {types[0]}, s{stages}: {types[-1]}, q: hls.Int(8)):")
        for n in range(1, stages):
            depth = self.pick(40, 70) if total else self.pick(1, 2, 2, 5, 70)
            self.write(1, f"s{n} = {types[n][:-1]}, depth={depth})")
        for n, call in enumerate(calls):
            self.write(1, call.format(f"s{n}", f"s{n + 1}"))
        return "\n".join(self.lines) + "\n"
