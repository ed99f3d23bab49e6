"""Overwriting registers in place: those who read a register run before it takes its next value.

Where updates read each other in a circle, the later ones read a copy of the old value.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import TypeVar

from .blocks import Block, Statement

Item = TypeVar("Item", bound=Block | Statement)


def order_tasks(tasks: Sequence[Block]) -> tuple[list[Block], list[Block]]:
    """Tasks that copy registers, which must run first, and the given tasks in order."""
    ordered, copies = [], defaultdict[str, dict[str, Statement]](dict)
    for task, overwritten in _readers_first(tasks):
        # A register's number is that of no other node.
        names = {name: f"s{name[1:]}" for name in overwritten}
        task.rename(names)
        ordered.append(task)
        for name, (writer, word) in overwritten.items():
            copies[writer.module][name] = Statement(names[name], word, name)
    return [Block(at, level=1, prologue=[*its.values()]) for at, its in copies.items()], ordered


def order_updates(block: Block) -> None:
    """Order the updates inside a block. Copies go in prologues, with the letter o for old."""
    ordered, copies = [], dict[str, Statement]()
    for item, overwritten in _readers_first(block.updates):
        names = {name: f"o{name[1:]}" for name in overwritten}
        item.rename(names)
        ordered.append(item)
        copies |= {it: Statement(names[it], word, it) for it, (_, word) in overwritten.items()}
        if isinstance(item, Block):
            order_updates(item)
    if block.resets:  # They come last, when every register may have changed.
        words = {it.variable: it.word for it in block.statements() if it.variable[:1] == "r"}
        for item in block.resets:
            names = {name: f"o{name[1:]}" for name in sorted(item.reads & words.keys())}
            item.rename(names)
            copies |= {name: Statement(old, words[name], name) for name, old in names.items()}
    block.prologue += copies.values()
    block.updates = ordered


def _readers_first(items: Sequence[Item]) -> Iterator[tuple[Item, dict[str, tuple[Item, int]]]]:
    """Each item, and the writer and size of each register that it reads too late.

    Items that do not depend on each other keep their order, as a memory's write ports must.
    """
    writers = {
        statement.variable: (item, statement.word)
        for item in items
        for statement in (item.statements() if isinstance(item, Block) else [item])
    }
    sources = {
        item: [name for name in sorted(item.reads & writers.keys()) if writers[name][0] is not item]
        for item in items
    }
    # A memory cannot be copied. What writes one reads none, so there is always another choice.
    weights = {name: len(writers) ** 2 if name[:1] == "m" else 1 for name in writers}
    readers = Counter[Item]()
    for names in sources.values():
        for name in names:
            readers[writers[name][0]] += weights[name]

    left = dict.fromkeys(items)
    ready = deque(item for item in items if not readers[item])
    while left:
        item = ready.popleft() if ready else min(left, key=readers.__getitem__)
        del left[item]
        yield item, {name: writers[name] for name in sources[item] if writers[name][0] not in left}
        for name in sources[item]:
            writer = writers[name][0]
            readers[writer] -= weights[name]
            if not readers[writer] and writer in left:
                ready.append(writer)
