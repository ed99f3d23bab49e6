"""The options in config.json, each checked as it is read."""

import json
import sys
from collections.abc import Collection, Mapping
from typing import Any, NoReturn, Self


class Settings:
    """An option that is absent or null has its default. With no default it must be there."""

    def __init__(self, values: Mapping[str, Any], source: str) -> None:
        """`source` names the file, or the section of it, in messages."""
        self._values, self.source = values, source

    def __contains__(self, name: str) -> bool:
        return self._values.get(name) is not None

    def size(self, name: str, default: int | None = None) -> int:
        """A whole number from 1 up."""
        value = self._get(name, default)
        return value if type(value) is int and value > 0 else self.refuse(name, "a size")

    def divisor(self, name: str, whole: int, default: int | None = None) -> int:
        """A size that divides `whole`."""
        value = self.size(name, default)
        return self.refuse(name, f"a divisor of {whole}") if whole % value else value

    def number(self, name: str, default: float | None = None) -> float:
        """A finite number that is not negative."""
        value = self._get(name, default)
        valid = type(value) in (int, float) and 0 <= value <= sys.float_info.max
        return float(value) if valid else self.refuse(name, "a number from 0 up")

    def flag(self, name: str, default: bool) -> bool:
        """True or false."""
        value = self._get(name, default)
        return bool(value) if value in (True, False) else self.refuse(name, "true or false")

    def choice(self, name: str, known: Collection[str], default: str | None = None) -> str:
        """One of the names that are implemented."""
        if isinstance(value := self._get(name, default), str) and value in known:
            return value
        raise ValueError(f"{self._quote(name)} is not implemented; tilemac has {', '.join(known)}")

    def section(self, name: str) -> Self:
        """An option that holds options."""
        if not isinstance(values := self._get(name, {}), dict):
            self.refuse(name, "an object")
        return type(self)(values, f"{self.source}, in {name}")

    def forbid(self, *names: str) -> None:
        """Refuse options that change what a model computes, and are not implemented."""
        for name in names:
            if self._values.get(name):
                raise ValueError(f"{self._quote(name)} is not implemented in tilemac")

    def refuse(self, name: str, wanted: str) -> NoReturn:
        """Say what an option should have been."""
        raise ValueError(f"{self._quote(name)} must be {wanted}")

    def _get(self, name: str, default: Any) -> Any:
        if name not in self and default is None:
            raise ValueError(f"{self.source} gives no {name}")
        return self._values[name] if name in self else default

    def _quote(self, name: str) -> str:
        return f"{self.source}: {name} = {json.dumps(self._values.get(name))[:200]}"
