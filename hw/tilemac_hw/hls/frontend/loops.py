"""`for`: unrolled as far as its directive says, and otherwise kept as a loop."""

import ast
from typing import Any

from ..errors import Refusal
from ..ir.graph import Op, Region
from ..language.directives import FULL
from ..unrolling import Loop
from . import branches, carried, iteration, numbers, sequences
from .tracer import LEAVING, RETURNED, SKIPPING, Tracer
from .values import Number


def directives_of(t: Tracer, node: ast.For) -> tuple[Any, Any]:
    """A loop's unroll factor and II."""
    names = [part.id for part in ast.walk(node.target) if isinstance(part, ast.Name)]
    return t.directive("unroll", names) or 1, t.directive("pipeline", names)


def run_for(t: Tracer, node: ast.For) -> None:
    if node.orelse:
        raise Refusal("a loop's `else` is not supported; set a variable before the `break`")
    unroll, ii = directives_of(t, node)
    items = iteration.iterate(t, node.iter)
    outer, name = t.nest, f"for {ast.unparse(node.target).strip('()')}"
    t.nest = (*outer, (t.b.place, node.col_offset))
    whole = unroll == FULL or t.nest in t.unrolling.chosen
    factor = max(items.count, 1) if whole else unroll
    trips = items.count // factor
    t.unrolling.meet(t.nest, Loop(name, t.b.place, items.count, ii, trips > 1))

    def iterate(index: Any) -> None:
        def body() -> None:
            sequences.assign(t, node.target, items.get(index))
            t.run(node.body)

        runs = t.b.invert(numbers.truth(t, t.frame.variables[LEAVING]))
        branches.carry_on(t, t.b.both(runs, items.exists(index)) if items.exists else runs, body)
        t.frame.variables[SKIPPING] = False

    def iterate_group(counter: Op) -> None:
        for offset in t.copies(factor):
            iterate(Number(t.b.add(t.b.scale(counter, factor), t.b.const(offset))))

    done = 0
    if trips > 1:
        region = Region(name, t.b.place, t.region, trips, ii, nest=t.nest)
        carried.trace_loop(t, region, iterate_group)
        done = trips * factor
    for offset in t.copies(items.count - done):
        iterate(done + offset)
    t.nest, variables = outer, t.frame.variables
    variables[SKIPPING] = variables[LEAVING] = variables[RETURNED]
