"""The process that schedules one design: `python -m tilemac_sim.schedule REQUEST PROGRAM`.

It writes the Program as JSON, or else a string that says why the design has none.
"""

import json
import sys

from amaranth.hdl import Fragment, Signal, _ir, _nir
from amaranth.lib import wiring

from tilemac_hw import convert, elaborate

from . import activity, blocks, order
from .graph import Graph
from .lower import Unsupported, lower
from .program import Program


def write(component: wiring.Component, name: str, inputs: list[Signal]) -> str:
    """The text of the file."""
    fragment = Fragment.get(component, platform=None)
    convert.drop_zero_contents(fragment)
    ports, missing = convert.top_ports(component, inputs), convert.only_sync(fragment)
    design = fragment.prepare(ports=ports, hierarchy=(name,), missing_domain=missing)
    # The rest of `build_netlist` serves only a back end that keeps the hierarchy, and is slow.
    _ir._emit_netlist(netlist := _nir.Netlist(), design)  # noqa: SLF001
    try:
        return json.dumps(schedule(lower(netlist)))
    except Unsupported as reason:
        return json.dumps(str(reason))


def schedule(graph: Graph) -> Program:
    """The program that runs one cycle of the graph."""
    logic, updates = blocks.place(graph)
    copies, updates = order.order_tasks(updates)
    tasks = [*logic, *copies, *updates]
    # In this order, what a task writes lies together in memory.
    written = {it.variable: it.word for task in tasks for it in task.statements()}
    variables = {name: (word, 0) for name, word in written.items() if name[:1] in ("r", "s")}
    for index, node in enumerate(graph.nodes):
        if node.op == "register":
            variables[f"r{index}"] = node.word, node.number
    return Program(graph.ports, variables, graph.memories, activity.with_activity(graph, tasks))


if __name__ == "__main__":
    elaborate.main(sys.argv[1], sys.argv[2], write)
