"""One planted fault: a piece of a source file, and what takes its place."""

import importlib.util
from pathlib import Path
from typing import NamedTuple


class StalePattern(Exception):
    """The source has changed, and the mutant no longer says where to go."""


class Mutant(NamedTuple):
    """`tests` are pytest's names for files or tests, the likeliest and cheapest first."""

    name: str
    file: str
    old: str
    new: str
    tests: tuple[str, ...]

    def source(self, root):
        """The text of the file under `root`, with the fault in it."""
        path = root / self.file
        text = path.read_text(encoding="utf-8") if path.is_file() else ""
        if (count := text.count(self.old)) != 1:
            raise StalePattern(f"{self.file} has {self.old!r} {count} times, and not once")
        return text.replace(self.old, self.new)

    def plant(self, root):
        """Put the fault into the sources under `root`."""
        path = root / self.file
        path.write_text(self.source(root), encoding="utf-8")
        # Python would trust its bytecode after an edit of the same length within the same second.
        Path(importlib.util.cache_from_source(path)).unlink(missing_ok=True)


def first(file, name):
    """One test, and then the whole of its file."""
    return f"{file}::test_{name}", file
