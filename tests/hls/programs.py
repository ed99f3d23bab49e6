"""Seeded random programs in the HLS subset, as source text, with random directives.

released.json names programs by their seeds, so what a seed gives here must not change. Later
constructs are in later_programs.py.
"""

import math
import random

ROUNDINGS = ("trn", "trn_zero", "rnd", "rnd_zero", "rnd_min_inf", "rnd_inf", "rnd_conv")
OVERFLOWS = ("wrap", "wrap", "wrap_sm", "sat", "sat_zero", "sat_sym")
SHAPES = [(2,), (4,), (4,), (5,), (6,), (8,), (12,), (2, 3), (3, 4), (4, 2)]


class Program:
    """Integer variables are u0, u1, ...; fixed-point ones x0, x1, ...; arrays a0, a1, ..."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.lines, self.numbers = [], iter(range(10**6))
        self.ints, self.fixeds, self.counters, self.helpers = [], [], {}, []
        #: Each array's shape, element type, and whether it holds integers.
        self.arrays = {}
        self.directives = {"unroll": {}, "pipeline": {}, "partition": {}}
        self.exit = None

    def pick(self, *options):
        return self.rng.choice(options)

    def chance(self, probability):
        return self.rng.random() < probability

    def name(self, letter):
        return f"{letter}{next(self.numbers)}"

    def type(self, whole):
        bits, signed = self.pick(1, 2, 3, 4, 5, 7, 8, 8, 11, 16, 20, 33), self.chance(0.65)
        overflow = self.pick(*OVERFLOWS)
        modes = f"rounding={self.pick(*ROUNDINGS)!r}"
        modes += f", overflow={overflow!r}" if signed or overflow != "wrap_sm" else ""
        sizes = f"Int({bits}" if whole else f"Fixed({bits}, {self.rng.randint(-1, bits + 2)}"
        return f"hls.{'' if signed else 'U'}{sizes}, {modes})"

    def index(self, size, depth):
        counters = [(name, trips) for name, trips in self.counters.items() if trips <= size]
        if counters and self.chance(0.7):
            name, trips = self.rng.choice(counters)
            stride = self.rng.randint(1, (size - 1) // max(trips - 1, 1) or 1)
            offset = self.rng.randint(0, size - 1 - stride * (trips - 1))
            rising = f"{stride} * {name} + {offset}"
            return self.pick(name, rising, rising, f"{name} - 1", f"-1 - {name}")
        if depth <= 0 or self.chance(0.4):
            return str(self.rng.randrange(-size, size))
        value = self.integer(depth - 1)
        return self.pick(f"{value} % {size}", f"min(max({value}, {-size}), {size - 1})")

    def element(self, name, depth):
        indices = [self.index(size, depth) for size in self.arrays[name][0]]
        joiner = "][" if self.arrays[name][1] is None else self.pick(", ", "][")
        return f"{name}[{joiner.join(indices)}]"

    def leaf(self, whole, depth):
        arrays = [name for name, (_, _, holds) in self.arrays.items() if holds == whole]
        names = [*self.ints, *self.counters] if whole else self.fixeds
        if arrays and self.chance(0.45):
            return self.element(self.rng.choice(arrays), depth)
        if names and self.chance(0.85):
            return self.rng.choice(names)
        if whole:
            return f"({self.pick(0, 1, 2, 3, -1, -7, 10, 45, 255, -1234)})"
        return f"{self.type(False)}({self.rng.uniform(-3, 3):.3f})"

    def integer(self, depth):
        if depth <= 0 or self.chance(0.15):
            return self.leaf(True, depth)
        a, b = self.integer(depth - 1), self.integer(depth - 1)
        kinds = [
            *[lambda: f"{a} {self.pick(*'++--**&|^')} {b}"] * 9,
            lambda: f"{a} {self.pick('<<', '>>')} {self.pick(1, 3, 6, f'({b} & 3)', f'({b} % 5)')}",
            lambda: f"{a} {self.pick('//', '%')} {self.pick(2, 3, 4, 7, 10, -3, -8)}",
            lambda: f"hls.Int(6)({a}) {self.pick('//', '%')} (hls.Int(4)({b}) or 3)",
            lambda: f"{self.pick('-', '~', 'abs', 'not ', 'bool')}({a})",
            lambda: f"{self.pick('min', 'max')}({a}, {b})",
            lambda: f"{a} {self.pick('and', 'or')} {b}",
            lambda: f"{a} if {self.test(depth - 1)} else {b}",
            lambda: self.test(depth - 1),
            lambda: f"{self.type(True)}({self.pick(a, self.fixed(depth - 1))})",
            lambda: (
                f"{self.pick('int', 'round', 'math.floor', 'math.ceil')}({self.fixed(depth - 1)})"
            ),
            lambda: f"TABLE[{a} % len(TABLE)]",
            lambda: f"{self.rng.choice(self.helpers)}({a}, {b})" if self.helpers else a,
        ]
        return f"({self.rng.choice(kinds)()})"

    def fixed(self, depth):
        if depth <= 0 or self.chance(0.15):
            return self.leaf(False, depth)
        a = self.fixed(depth - 1)
        b = self.fixed(depth - 1) if self.chance(0.7) else self.integer(depth - 1)
        kinds = [
            *[lambda: f"{a} {self.pick(*'+-*')} {b}", lambda: f"{b} {self.pick(*'+-')} {a}"] * 2,
            lambda: f"{self.type(False)}({b}) {self.pick('>> 2', '<< 1', '', '')}",
            lambda: f"hls.Fixed(6, 3)({a}) / (hls.Fixed(4, 2)({b}) or 1)",
            lambda: f"{self.pick('-', 'abs')}({a})",
            lambda: f"{self.pick('min', 'max')}({a}, {b})",
            lambda: f"{a} if {self.test(depth - 1)} else {b}",
        ]
        return f"({self.rng.choice(kinds)()})"

    def value(self, whole, depth=2):
        return self.integer(depth) if whole else self.fixed(depth)

    def test(self, depth):
        whole, relation = self.chance(0.75), self.pick("<", "<=", ">", ">=", "==", "!=")
        a = self.value(whole, depth)
        plain = f"{a} {relation} {self.pick(self.value(whole, 0), '0', '2')}"
        if depth > 0 and self.chance(0.3):
            return f"({plain} {self.pick('and', 'or', 'and not')} {self.test(depth - 1)})"
        return f"({self.pick(plain, plain, plain, f'-3 < {plain}', f'{self.integer(0)} & 1')})"

    def write(self, level, text):
        self.lines.append("    " * level + text)

    def block(self, level, count):
        for _ in range(count):
            self.rng.choices(
                [self.assign, self.store, self.branch, self.loop, self.jump, self.guarded_index],
                [5, 4, 2 * (level < 4), 3 * (len(self.counters) < 2 and level < 4), 1, 0.5],
            )[0](level)

    def assign(self, level):
        whole = self.chance(0.7) or not self.fixeds
        names = self.ints if whole else self.fixeds
        name, value = self.rng.choice(names), self.value(whole)
        if self.chance(0.1):
            other = self.rng.choice(names)
            self.write(level, f"{name}, {other} = {other}, {name}")
        elif whole and self.chance(0.15):
            step = self.pick("+ 1", "+ 1", "- 1", "+ 2")
            self.write(level, f"{name} = {self.pick(0, 2)} if {name} == 3 else {name} {step}")
        elif self.chance(0.4):
            self.write(level, f"{name} {self.pick('+=', '-=')} {self.type(whole)}({value})")
        elif self.chance(0.75 if self.counters else 0.3):
            self.write(level, f"{name} = {self.type(whole)}({name} {self.pick(*'+-')} {value})")
        else:
            self.write(level, f"{name} = {value}")

    def store(self, level):
        if not self.arrays:
            return self.assign(level)
        name = self.rng.choice(list(self.arrays))
        value = self.value(self.arrays[name][2])
        value = value if self.arrays[name][1] else f"hls.Int(9)({value})"
        return self.write(level, f"{self.element(name, 1)} {self.pick('=', '=', '+=')} {value}")

    def guarded_index(self, level):
        """An index that only its `if` keeps in range."""
        name, offset = self.rng.choice(self.ints), self.rng.randint(-2, 2)
        self.write(level, f"if {offset} <= {name} < {offset} + len(TABLE):")
        self.write(level + 1, f"{self.rng.choice(self.ints)} = TABLE[{name} - {offset}]")

    def branch(self, level):
        for word in self.pick(["if"], ["if", "else"], ["if", "elif", "else"]):
            self.write(level, "else:" if word == "else" else f"{word} {self.test(1)}:")
            self.block(level + 1, self.rng.randint(1, 2))

    def jump(self, level):
        jumps = ["break", "continue"] * bool(self.counters) + [self.exit] * bool(self.exit)
        if not jumps:
            return self.assign(level)
        self.write(level, f"if {self.test(1)}:")
        return self.write(level + 1, self.rng.choice(jumps))

    def open_loop(self, level, trips, *, plain=False):
        name = self.name("i")
        ranges = [f"range({trips})"] * 5 + [f"range({trips - 1}, -1, -1)"]
        ranges.append(f"range({self.integer(0)} % {trips + 1})")
        self.write(level, f"for {name} in {ranges[0] if plain else self.rng.choice(ranges)}:")
        self.counters[name] = trips
        if self.chance(0.35):
            self.directives["unroll"][name] = self.pick(2, 2, 3, "full" if trips < 6 else 4)
        if self.chance(0.6):
            self.directives["pipeline"][name] = self.pick("min", "min", "min", 3, 8)
        return name

    def loop(self, level):
        name = self.open_loop(level, self.pick(2, 3, 4, 4, 6, *([] if self.counters else [8, 15])))
        self.block(level + 1, self.rng.randint(1, 3))
        del self.counters[name]

    def sweep(self, name):
        """Loops that go through an array in order, so that it can be a stream."""
        shape, _, whole = self.arrays.pop(name)
        names = [self.open_loop(1 + n, size, plain=True) for n, size in enumerate(shape)]
        level, item = 1 + len(shape), f"{name}[{', '.join(names)}]"
        if name.startswith("out"):
            self.write(level, f"{item} = {self.value(whole)}")
        else:
            self.write(level, f"{self.rng.choice(self.ints)} += int({item} * {self.leaf(True, 0)})")
        self.block(level, self.rng.randint(0, 1))
        self.counters.clear()

    def array(self, name):
        shape, whole = self.rng.choice(SHAPES), self.chance(0.7)
        self.arrays[name] = shape, self.type(whole), whole
        dim = self.rng.randrange(len(shape))
        factor = self.rng.choice([n for n in range(1, 5) if shape[dim] % n == 0])
        styles = f"cyclic({factor}, {dim})", f"block({factor}, {dim})", f"complete({dim})"
        if self.chance(0.6):
            self.directives["partition"][name] = Text("hls." + self.pick(*styles, "complete()"))
        return f"{self.arrays[name][1]}, {', '.join(map(str, shape))}"

    def helper(self):
        name, self.ints = self.name("helper"), ["p", "q"]
        if self.chance(0.5):
            self.write(0, "@hls.function")
            types = [self.type(True) for _ in range(3)]
            self.write(0, f"def {name}(p: {types[0]}, q: {types[1]}) -> {types[2]}:")
        else:
            self.write(0, f"def {name}(p, q):")
        self.exit = f"return {self.integer(1)}"
        self.jump(1)
        self.assign(1)
        self.write(1, f"return {self.integer(1)}")
        self.helpers.append(name)
        self.ints, self.exit = [], None

    def source(self):
        """A module whose function is `program`."""
        entries = [self.rng.randint(-99, 99) for _ in range(self.pick(3, 8, 70))]
        self.lines += ["import math", "from tilemac_hw import hls", f"TABLE = {entries}"]
        if self.chance(0.3):
            self.helper()
        parameters = []
        for whole in [True, *(self.chance(0.5) for _ in range(self.rng.randint(0, 2)))]:
            (self.ints if whole else self.fixeds).append(name := self.name("ux"[not whole]))
            parameters.append(f"{name}: {self.type(whole)}")
        inputs = [self.name("a") for _ in range(self.pick(0, 1, 1, 2))]
        parameters += [f"{name}: hls.Array({self.array(name)})" for name in inputs]
        parameters += self.streams()
        header = len(self.lines)
        results = self.body(inputs)
        types = ", ".join(results.values())
        self.lines.insert(header, f"def program({', '.join(parameters)}) -> ({types}):")
        self.directives |= {
            "ii": self.pick(None, "min", "min", "min", 5, 16),
            "multipliers": self.pick(None, None, 1, 2),
            "clock_mhz": self.pick(20, 60, 100, 200),
        }
        self.lines.append(f"program = hls.function(**{self.directives})(program)")
        return "\n".join(self.lines) + "\n"

    def streams(self):
        return []

    def body(self, inputs):
        """Write it, and return each result's expression and type."""
        for whole in (True, self.chance(0.5)):
            value = self.value(whole, 1)
            (self.ints if whole else self.fixeds).append(name := self.name("ux"[not whole]))
            self.write(1, f"{name} = {value}")
        for name in inputs:
            if self.chance(0.4):
                self.sweep(name)
        if self.chance(0.4):
            name = self.name("a")
            self.write(1, f"{name} = hls.zeros({self.array(name)})")
        if self.chance(0.2):
            items = ", ".join(self.integer(0) for _ in range(3))
            self.arrays[name := self.name("a")] = (3,), None, True
            self.write(1, f"{name} = [{items}]")
        alone = self.chance(0.3)
        self.exit = f"return {self.integer(1)}" if alone else None
        self.block(1, self.rng.randint(2, 4))
        # Every variable reaches a result, so that nothing is optimised away unseen.
        terms = [*self.ints, *(f"int({name} * 64)" for name in self.fixeds)]
        terms += [f"int({self.element(name, 0)})" for name in self.arrays]
        results = {" + ".join(terms): "hls.Int(40)"}
        self.exit = None
        for name, (shape, element, whole) in list(self.arrays.items()) * (not alone):
            if math.prod(shape) > 1 and self.chance(0.6):
                element = element if element and self.chance(0.8) else self.type(whole)
                results[name] = f"hls.Array({element}, {', '.join(map(str, shape))})"
        if not alone and self.chance(0.3):
            type = self.array(name := self.name("out"))
            self.write(1, f"{name} = hls.zeros({type})")
            self.sweep(name)
            results[name] = f"hls.Array({type})"
        self.write(1, f"return {', '.join(results)}")
        return results


class Text(str):
    """Source text inside a dict."""

    def __repr__(self):
        return str(self)
