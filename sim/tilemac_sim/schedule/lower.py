"""From Amaranth's own netlist to a Graph. Only what an output depends on is visited."""

import bisect
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from amaranth.hdl import _nir as nir

from . import graph
from .graph import STRIDE, WORD, Bit, Bits, Graph, Guard, Node, Update, constant, word_for
from .logic import Logic

#: An Amaranth net is `cell * _CELL + bit`, a constant, or negative if it only names another.
_CELL = 1 << 16
#: A register that is set in up to so many branches of one statement is guarded by their union.
_FEW_BRANCHES = 3


class Unsupported(Exception):
    """The design has something that only a general simulator can run."""


class _Assignment(NamedTuple):
    """`value` is taken if all the conditions hold. They come outermost first."""

    conditions: Bits
    value: Bits


def lower(netlist: nir.Netlist) -> Graph:
    """The graph of a netlist whose nets need not have been resolved."""
    try:
        return _Lowering(netlist).run()
    except RecursionError:
        raise Unsupported("a word of its logic depends on itself") from None


class _Lowering:
    def __init__(self, netlist: nir.Netlist) -> None:
        self._netlist, self._cells = netlist, list[Any](netlist.cells)
        self._graph = Graph()
        self._logic = Logic(self._graph)
        self._modules = [".".join(module.name) for module in netlist.modules]
        self._known: dict[int, Bit] = {0: 0, 1: 1}
        self._cuts: dict[int, list[int]] = {}
        self._conditions: dict[int, Bits] = {1: ()}
        self._disjoint: dict[int, int] = {}
        self._columns: dict[tuple[int, int], int] = {}
        #: A register's inputs wait here, so that recursion follows only combinational paths.
        self._pending: list[tuple[str, Callable[[], None]]] = []
        self._write_ports: dict[int, list[Any]] = defaultdict(list)
        for cell in self._cells:
            if isinstance(cell, nir.SyncWritePort):
                self._write_ports[cell.memory].append(cell)
        signed = (nets for signal, nets in netlist.signals.items() if signal.shape().signed)
        self._signs = {netlist.connections.get(nets[-1]) for nets in signed}

    def run(self) -> Graph:
        top, pins = self._netlist.top, 0
        for name, (start, width) in top.ports_i.items():
            if name != "clk":
                self._graph.ports.append(graph.Port(name, True, -(-width // 32), pins))
                for low in range(start, start + width, 32):
                    bits = self._graph.add(Node("pin", (), 32, 32, number=pins), "inputs")
                    self._known.update(zip(range(low, start + width), bits, strict=False))
                    pins += 1
        for name, nets in top.ports_o.items():
            self._graph.ports.append(graph.Port(name, False, -(-len(nets) // 32), pins))
            for low in range(0, len(nets), 32):
                value = self._bits(nets[low : low + 32])
                self._graph.updates.append(Update("outputs", (), f"pin_{pins}", 32, value))
                pins += 1
        while self._pending:
            self._logic.module, finish = self._pending.pop()
            finish()
        return self._graph

    def _bits(self, nets: Iterable[int]) -> Bits:
        known = self._known
        return tuple([known[net] if net in known else self._bit(net) for net in nets])

    def _bit(self, net: int) -> Bit:
        if net in self._known:
            return self._known[net]
        if net < 0:
            self._known[net] = self._bit(self._netlist.connections[net])
            return self._known[net]
        index, place = divmod(net, _CELL)
        cuts = self._cuts.get(index) or self._cuts.setdefault(index, self._cut(self._cells[index]))
        after = bisect.bisect(cuts, place)
        piece = slice(cuts[after - 1], cuts[after])
        outer, self._logic.module = self._logic.module, self._modules[self._cells[index].module_idx]
        bits = self._piece(index, piece)
        self._logic.module = outer
        self._known.update(zip(itertools.count(net - place + piece.start), bits))
        return self._known[net]

    def _cut(self, cell: Any) -> list[int]:
        """The bounds of the pieces in which a cell is lowered. Each has one set of conditions."""
        match cell:
            case nir.AssignmentList():
                ends = [(it.start, it.start + len(it.value)) for it in cell.assignments]
                return _in_words({0, len(cell.default), *itertools.chain(*ends)})
            case nir.FlipFlop():
                choices = self._choices(cell)
                return self._cut(choices) if choices else _in_words({0, len(cell.data)})
            case nir.SyncReadPort() | nir.AsyncReadPort():
                enables = [tuple(port.en) for port in self._write_ports[cell.memory]]
                edges = [n for en in enables for n in range(1, len(en)) if en[n] != en[n - 1]]
                return _in_words({0, cell.width, *edges})
            case nir.PriorityMatch():
                return list(range(len(cell.inputs) + 1))
            case nir.Operator(operator="m" | "~" | "&" | "|" | "^"):
                return _in_words({0, cell.width})
            case nir.Operator() | nir.Part() | nir.Matches():
                return [0, _CELL]
            case nir.Top():
                raise Unsupported("its logic reads the clock")
        raise Unsupported(f"it has a cell of the kind {type(cell).__name__}")

    def _piece(self, index: int, piece: slice) -> Bits:
        cell, logic = self._cells[index], self._logic
        match cell:
            case nir.Operator(operator="m"):
                select, *arms = cell.inputs
                return logic.mux(self._bit(select[0]), *(self._bits(arm[piece]) for arm in arms))
            case nir.Operator():
                return self._operator(cell.operator, *[self._bits(it[piece]) for it in cell.inputs])
            case nir.Part():
                return self._part(cell)
            case nir.Matches():
                value = self._bits(cell.value)
                return (logic.any(tuple(self._matches(value, it) for it in cell.patterns)),)
            case nir.PriorityMatch():
                return (self._all(self._conditions_of(index * _CELL + piece.start)),)
            case nir.AssignmentList():
                default = self._bits(cell.default[piece])
                return self._choose(default, self._assignments(cell, piece))
            case nir.AsyncReadPort():
                return self._read("read_now", cell, piece)
            case nir.SyncReadPort():
                bits = self._register(cell, piece.stop - piece.start, 0, signed=False)
                self._later(self._update_read_port, cell, piece, bits)
                return bits
        signed = piece.start == 0 and index * _CELL + piece.stop - 1 in self._signs
        bits = self._register(cell, piece.stop - piece.start, cell.init >> piece.start, signed)
        self._later(self._update_flip_flop, cell, piece, bits)
        return bits

    def _operator(self, op: str, a: Bits, b: Bits = ()) -> Bits:
        logic = self._logic
        match op:
            case "~":
                return logic.invert(a)
            case "&" | "|" | "^":
                return logic.bitwise(op, a, b)
            case "+" | "-" | "*":
                return logic.arithmetic(op, *((a, b) if b else ((0,) * len(a), a)))
            case "<<" | "u>>":
                return logic.shift(op[-2:], a, b)
            case "s>>":
                return logic.shift_signed(a, b)
            case "b" | "r|":
                return (logic.any(a),)
            case "r&":
                return (logic.equal(a, (1,) * len(a)),)
            case "r^":
                return (logic.parity(a),)
            case "==" | "!=":
                same = logic.equal(a, b)
                return (same if op == "==" else logic.opposite(same),)
            case "u<" | "s<" | "u>" | "s>" | "u<=" | "s<=" | "u>=" | "s>=":
                less = logic.less(*((a, b) if op[1:] in ("<", ">=") else (b, a)), signed="s" in op)
                return (logic.opposite(less) if "=" in op else less,)
        raise Unsupported("it divides")

    def _part(self, cell: Any) -> Bits:
        logic, value, offset = self._logic, self._bits(cell.value), self._bits(cell.offset)
        if cell.stride.bit_count() == 1:
            offset = (0,) * (cell.stride.bit_length() - 1) + offset
        else:
            offset += (0,) * cell.stride.bit_length()
            offset = logic.arithmetic("*", offset, constant(cell.stride, len(offset)))
        if cell.value_signed:  # As Yosys has it: the sign fills the result's width, and no more.
            value = graph.sign_extended(value, max(len(value), cell.width))
        return graph.zero_extended(logic.shift(">>", value, offset), cell.width)

    def _matches(self, value: Bits, pattern: str) -> Bit:
        digits = pattern[::-1]
        cared = tuple(0 if digit == "-" else bit for bit, digit in zip(value, digits, strict=True))
        return self._logic.equal(cared, tuple(int(digit == "1") for digit in digits))

    def _conditions_of(self, net: int) -> Bits:
        """The nested `If`s and `Case`s that a net is the conjunction of, outermost first."""
        if net not in self._conditions:
            cell = self._cells[net // _CELL] if net > 1 else None
            if isinstance(cell, nir.PriorityMatch):
                outer, own = self._conditions_of(cell.en), self._case(*divmod(net, _CELL))
            else:
                outer, own = (), self._bit(net)
            self._conditions[net] = outer if own == 1 else (*outer, own)
        return self._conditions[net]

    def _case(self, index: int, place: int) -> Bit:
        """Whether this case of a switch matches, and no earlier one does."""
        logic, cases = self._logic, self._cells[index].inputs
        if index not in self._disjoint:
            self._disjoint[index] = self._count_disjoint(cases)
        earlier = self._bits(cases[:place]) if place >= self._disjoint[index] else ()
        taken = functools.reduce(logic.either, earlier, 0)
        return logic.both(self._bit(cases[place]), logic.opposite(taken))

    def _count_disjoint(self, cases: Sequence[int]) -> int:
        """How many of the first cases compare one value with different constants."""
        cells = [self._cells[max(net, 0) // _CELL] for net in cases]
        seen: set[str] = set()
        for count, cell in enumerate(cells):
            if not isinstance(cell, nir.Matches) or cell.value != cells[0].value:
                return count
            if any("-" in pattern or pattern in seen for pattern in cell.patterns):
                return count
            seen.update(cell.patterns)
        return len(cells)

    def _all(self, conditions: Bits) -> Bit:
        return functools.reduce(self._logic.both, conditions, 1)

    def _assignments(self, cell: Any, piece: slice) -> list[_Assignment]:
        found = []
        for it in cell.assignments:
            if it.start <= piece.start < it.start + len(it.value):
                conditions = self._conditions_of(it.cond)
                if 0 not in conditions:
                    value = self._bits(it.value[piece.start - it.start : piece.stop - it.start])
                    found.append(_Assignment(conditions, value))
        return found

    def _choose(self, value: Bits, assignments: Sequence[_Assignment], given: int = 0) -> Bits:
        """The last assignment that applies, or `value`. The first `given` conditions hold."""
        for it in assignments:
            value = self._logic.mux(self._all(it.conditions[given:]), it.value, value)
        return value

    def _choices(self, flip_flop: Any) -> Any:
        """The list of assignments that is a register's whole input, if there is one."""
        first = flip_flop.data[0]
        cell = self._cells[max(first, 0) // _CELL]
        if not isinstance(cell, nir.AssignmentList) or first % _CELL:
            return None
        return cell if flip_flop.data == tuple(range(first, first + len(cell.default))) else None

    def _register(self, cell: Any, width: int, first: int, signed: bool) -> Bits:
        self._check_clock(cell)
        word, start = word_for(width), constant(first, width)
        if signed:
            node = Node("register", (), word, word, width)
            start = graph.sign_extended(start, word)
        else:
            node = Node("register", (), word, width)
        node = node._replace(number=self._graph.at_start(start))
        return self._graph.add(node, self._logic.module)[:width]

    def _check_clock(self, cell: Any) -> None:
        clock, _ = self._netlist.top.ports_i.get("clk", (None, 1))
        if self._netlist.resolve_net(cell.clk) != clock or cell.clk_edge != "pos":
            raise Unsupported("it has a clock other than the rising edge of `clk`")
        if isinstance(cell, nir.FlipFlop) and cell.arst != 0:
            raise Unsupported("it has an asynchronous reset")

    def _later(self, finish: Callable[..., None], *arguments: Any) -> None:
        self._pending.append((self._logic.module, functools.partial(finish, *arguments)))

    def _update(self, register: Bits, guards: Iterable[Guard], value: Bits) -> None:
        index = register[0] // STRIDE
        node = self._graph.nodes[index]
        value = graph.sign_extended(value, node.word) if node.signed_bits else value
        update = Update(self._logic.module, tuple(guards), f"r{index}", node.word, value)
        self._graph.updates.append(update)

    def _update_flip_flop(self, cell: Any, piece: slice, held: Bits) -> None:
        choices = self._choices(cell)
        default = self._bits((choices.default if choices else cell.data)[piece])
        assignments = [_Assignment((), default)] * (default != held)
        assignments += self._assignments(choices, piece) if choices else []

        # A reset is shared by many registers, and would spoil the guard of each.
        start = constant(cell.init >> piece.start, len(held))
        while (
            assignments and len(assignments[-1].conditions) == 1 and assignments[-1].value == start
        ):
            self._update(held, [graph.RESETS, Guard(assignments.pop().conditions[0])], start)
        if not assignments:
            return
        levels = zip(*(it.conditions for it in assignments), strict=False)
        common = [level[0] for level in itertools.takewhile(lambda it: len(set(it)) == 1, levels)]
        depth = len(common)
        value = self._choose(held, assignments, depth)
        branches = tuple(dict.fromkeys((*it.conditions, 1)[depth] for it in assignments))
        if 1 not in branches and len(branches) <= _FEW_BRANCHES:
            common.append(functools.reduce(self._logic.either, branches))
        self._update(held, map(Guard, common), value)

    def _update_read_port(self, cell: Any, piece: slice, held: Bits) -> None:
        logic, value = self._logic, self._read("read", cell, piece)
        for port in (self._cells[index] for index in cell.transparent_for):
            same = logic.equal(self._bits(port.addr), self._bits(cell.addr))
            collides = logic.both(self._bit(port.en[piece.start]), same)
            value = logic.mux(collides, self._bits(port.data[piece]), value)
        enable = self._bit(cell.en)
        self._update(held, [Guard(enable)] * (enable != 1), value)

    def _read(self, op: str, port: Any, piece: slice) -> Bits:
        width, key = piece.stop - piece.start, (port.memory, piece.start)
        if key not in self._columns:
            self._columns[key] = len(self._graph.memories)
            rows = self._cells[port.memory].init
            contents = [row >> piece.start & (1 << width) - 1 for row in rows]
            # An address past the end is never written, and so reads as zero.
            self._graph.memories.append(graph.Memory(width, 1 << len(port.addr), contents))
            self._later(self._update_memory, port.memory, piece)
        address = self._bits(port.addr)
        return self._logic.node(Node(op, (address,), word_for(width), width, 0, self._columns[key]))

    def _update_memory(self, memory: int, piece: slice) -> None:
        logic, depth = self._logic, self._cells[memory].depth
        variable, word = (
            f"m{self._columns[memory, piece.start]}",
            word_for(piece.stop - piece.start),
        )
        for number, port in enumerate(self._write_ports[memory]):
            self._check_clock(port)
            enable, address = self._bit(port.en[piece.start]), self._bits(port.addr)
            if depth < 1 << len(address):
                enable = logic.both(enable, logic.less(address, constant(depth, len(address))))
            guards = Guard(1, "memories"), Guard(1, f"port {number}"), Guard(enable)
            value = self._bits(port.data[piece])
            # Every column has its ports in one order, which is their priority.
            self._graph.updates.append(Update(logic.module, guards, variable, word, value, address))


def _in_words(bounds: set[int]) -> list[int]:
    """The bounds in order, with more between those that are over a word apart."""
    ordered = sorted(bounds)
    starts = (range(low, high, WORD) for low, high in itertools.pairwise(ordered))
    return [*itertools.chain(*starts), ordered[-1]]
