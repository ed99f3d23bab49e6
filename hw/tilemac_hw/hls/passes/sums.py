"""Turns chains of additions into trees. Exact integers can be added in any order.

What a loop carries is added last, so that one adder is all that lies on the recurrence.
"""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator

from ..ir.builder import Builder
from ..ir.graph import Kind, Op, Program, Region, width

_SUMS = (Kind.ADD, Kind.SUB)
_WIRING = (Kind.NARROW, Kind.WRAP, Kind.SHL, Kind.SHR, Kind.PACK)


def balance_sums(program: Program) -> None:
    uses = Counter(arg for op in program.ops() for arg in op.needs())
    for region in program.body.walk():
        _Sums(Builder(program.body), region, uses).balance()


class _Sums:
    def __init__(self, b: Builder, region: Region, uses: Counter[Op]) -> None:
        self._b, self._region, self._uses = b, region, uses
        self._absorbed: set[Op] = set()
        #: The operations before each one, on its longest path. Outer values have none.
        self._level: dict[Op, int] = defaultdict(int)
        #: The state that each operation comes from, and that it goes into: a bit for each
        #: carried value and each memory.
        self._sources: dict[Op, int] = defaultdict(int)
        self._sinks: dict[Op, int] = defaultdict(int)
        numbers = itertools.count()
        bit: dict[object, int] = defaultdict(lambda: 1 << next(numbers))
        for op in region.ops:
            if op.next is not None:
                self._sources[op] |= bit[op]
                self._sinks[op.next] |= bit[op]
            elif op.kind in (Kind.LOAD, Kind.STORE):
                (self._sources if op.kind is Kind.LOAD else self._sinks)[op] |= bit[op.detail]
            for arg in op.args:
                self._sources[op] |= self._sources[arg]
            before = max((self._level[arg] for arg in op.args), default=0)
            self._level[op] = before + (op.kind not in _WIRING)
        for op in reversed(region.ops):
            for arg in op.args:
                self._sinks[arg] |= self._sinks[op]

    def balance(self) -> None:
        for op in reversed(self._region.ops):
            if op in self._absorbed or op.kind not in (*_SUMS, Kind.WRAP):
                continue
            if op.kind is Kind.WRAP:
                terms = list(self._terms(op.args[0], 1, width(*op.range)))
            else:
                sign = 1 if op.kind is Kind.ADD else -1
                terms = [*self._terms(op.args[0], 1, None), *self._terms(op.args[1], sign, None)]
            if len(terms) > 2:
                tree = self._tree(op, terms)
                if op.kind is Kind.WRAP:
                    op.args = [tree]
                else:
                    op.become(tree)

    def _terms(self, op: Op, sign: int, bits: int | None) -> Iterator[tuple[int, Op]]:
        """A sum's terms. A wrap to `bits` or more is skipped, since only that many are kept."""
        waiting = [(sign, op)]
        while waiting:
            sign, op = waiting.pop()
            idle = op.kind is Kind.WRAP and bits is not None and width(*op.range) >= bits
            idle = idle and op.args[0].kind in _SUMS and self._is_private(op.args[0])
            if self._is_private(op) and (op.kind in _SUMS or idle):
                self._absorbed.add(op)
                signs = sign, -sign if op.kind is Kind.SUB else sign
                waiting += reversed(list(zip(signs, op.args, strict=False)))
            else:
                yield sign, op

    def _is_private(self, op: Op) -> bool:
        return self._uses[op] == 1 and op.region is self._region

    def _tree(self, root: Op, terms: list[tuple[int, Op]]) -> Op:
        """Add the two earliest terms, until one is left."""
        b, order = self._b.at(root.place), itertools.count()

        def lateness(op: Op) -> tuple[bool, int]:
            if op.is_const:
                return False, -1
            return bool(self._sources[op] & self._sinks[root]), self._level[op]

        heap = [(lateness(op), next(order), sign, op) for sign, op in terms]
        heapq.heapify(heap)
        while len(heap) > 1:
            (_, _, sign, x), ((carried, level), _, other, y) = (heapq.heappop(heap) for _ in "xy")
            if sign == other:
                total = b.add(x, y)
            else:
                total, sign = (b.sub(x, y) if sign > 0 else b.sub(y, x)), 1
            late = carried, -1 if total.is_const else level + 1
            heapq.heappush(heap, (late, next(order), sign, total))
        _, _, sign, total = heap[0]
        return total if sign > 0 else b.negate(total)
