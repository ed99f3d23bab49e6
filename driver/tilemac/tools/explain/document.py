"""One HTML file, with its styles, its scripts and its data inside it."""

import json
import string
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

WEB = Path(__file__).parent / "web"
_SHARED_SCRIPTS = ("dom.js", "lists.js", "frame.js")


def render(body: str, style: str, scripts: Sequence[str], data: Mapping[str, Any]) -> str:
    """The names are of files in `web/`. The scripts become one module, in this order."""

    def read(*names: str) -> str:
        return "\n".join((WEB / name).read_text(encoding="utf-8") for name in names)

    # With no "<" left in it, no string can end the element that holds the data.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return string.Template(read("frame.html")).substitute(
        style=read("page.css", style),
        body=read(body),
        script=read(*_SHARED_SCRIPTS, *scripts),
        run=text,
    )
