"""Device URIs: `scheme[:target][?option=value&...]`, and readers for the options' values."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, SupportsIndex
from urllib.parse import unquote

_SHAPE = re.compile(r"(?P<scheme>[A-Za-z][\w+.-]*)(?::(?P<target>[^?]*))?(?:\?(?P<query>.*))?")
_SIZE = re.compile(r"(\d+(?:\.\d+)?) *(?:([kmg])(?:i?b)?|b)?", re.IGNORECASE)


@dataclass(frozen=True)
class Uri:
    """A parsed URI. In `sim:cxxrtl?seed=7` the scheme is "sim" and the target "cxxrtl"."""

    scheme: str
    target: str = ""
    options: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> "Uri":
        """Split `text`. An option's value may hold `&` as `%26`."""
        if not isinstance(text, str):
            raise TypeError(f"a device URI is a string such as 'sim', not {text!r}")
        match = _SHAPE.fullmatch(text.strip())
        if text.startswith(("/dev/tty", "/dev/serial", "/dev/cu.")):
            raise ValueError(f"{text!r} is a port and not a device URI; write serial:{text}")
        if match is None:
            raise ValueError(
                f"{text!r} is not a device URI; one looks like 'sim' or 'sim:cxxrtl?latency=100'"
            )
        options: dict[str, str] = {}
        for pair in filter(None, (match["query"] or "").split("&")):
            name, _, value = (part.strip() for part in pair.partition("="))
            if not value:
                raise ValueError(f"option {name!r} in {text!r} has no value; write {name}=VALUE")
            if name in options:
                raise ValueError(f"option {name!r} appears twice in {text!r}")
            options[name] = unquote(value, errors="surrogateescape")
        return cls(match["scheme"].lower(), match["target"] or "", options)

    def __str__(self) -> str:
        query = "&".join(
            f"{name}={value.replace('%', '%25').replace('&', '%26')}"
            for name, value in self.options.items()
        )
        return self.scheme + (self.target and f":{self.target}") + (query and f"?{query}")

    def read_options(self, **readers: Callable[[str], Any]) -> dict[str, Any]:
        """The options that were given, each through its reader. Any other is a ValueError."""
        values = {}
        for name, text in self.options.items():
            if name not in readers:
                known = f"takes {', '.join(readers)}" if readers else "takes none"
                raise ValueError(f"unknown option {name!r} in {str(self)!r}; {self.scheme} {known}")
            try:
                values[name] = readers[name](text)
            except ValueError as error:
                raise ValueError(f"option {name} must be {error}, not {text!r}") from None
        return values


def integer(low: int, high: int) -> Callable[[str], int]:
    """A reader of whole numbers from `low` to `high`."""

    def read(text: str) -> int:
        try:
            value = int(text, 16 if text.lower().startswith("0x") else 10)
        except ValueError:
            value = low - 1
        if not low <= value <= high:
            raise ValueError(f"a whole number from {low} to {high}")
        return value

    return read


def fraction(text: str) -> float:
    """A reader of numbers from 0 to 1."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1:
        raise ValueError("a number from 0 to 1")
    return value


def size(low: int, high: int, multiple: int = 1) -> Callable[[str], int]:
    """A reader of byte counts such as `65536`, `64KiB` or `1.5G`. Units are powers of 1024."""

    def read(text: str) -> int:
        match = _SIZE.fullmatch(text)
        value = float(match[1]) * 1024 ** " kmg".index((match[2] or " ").lower()) if match else -1
        if not low <= value <= high or value % multiple:
            raise ValueError(f"a size such as 1MiB: a multiple of {multiple} from {low} to {high}")
        return int(value)

    return read


def memory_size(memory: int | str) -> int:
    """The bytes that a `memory=` argument means."""
    if isinstance(memory, bool) or not isinstance(memory, str | SupportsIndex):
        raise TypeError(f"memory must be bytes or a size such as '1MiB', not {memory!r}")
    try:
        return size(1, 1 << 62)(str(memory).strip())
    except ValueError:
        raise ValueError(f"memory must be a positive size, such as '1MiB', not {memory}") from None
