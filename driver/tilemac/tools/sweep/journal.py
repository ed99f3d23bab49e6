"""The figures found so far, a line of JSON each, written as they arrive."""

import contextlib
import json
import os
from pathlib import Path

from .figures import Figures

VERSION = 1


class Journal:
    """Figures by their keys. A line that an interruption cut short is passed over."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.found: dict[str, Figures] = {}
        with path.open("a+b") as file:
            file.seek(0)
            content = file.read()
            if content and not content.endswith(b"\n"):
                file.write(b"\n")
        for line in content.splitlines():
            with contextlib.suppress(ValueError, KeyError, TypeError):
                entry = json.loads(line)
                if entry["version"] == VERSION:
                    self.found[entry["key"]] = dict(entry["figures"])

    def succeeded(self, key: str) -> bool:
        """Whether there are figures under this key, and not an error."""
        return key in self.found and "error" not in self.found[key]

    def add(self, key: str, figures: Figures) -> None:
        """Record a result, and flush it to the disk."""
        self.found[key] = figures
        line = json.dumps({"version": VERSION, "key": key, "figures": figures})
        with self._path.open("ab") as file:
            file.write(line.encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
