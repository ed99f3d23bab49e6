"""What a running function has around it in plain Python: its statics, and any dataflow region."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Scope:
    """One call of an hls.function or of a dataflow region."""

    python: Callable[..., Any]
    #: The statics of the module that this call would be part of.
    statics: dict[Hashable, Any]
    is_region: bool = False
    #: Of a region: how many stages it has called, and the streams that it has made.
    stages: int = 0
    fifos: list[Any] = field(default_factory=list)
    #: While a region is compiled, this takes each stage and its arguments, in place of the call.
    connect: Callable[[Any, dict[str, Any]], Any] | None = None

    def statics_of_callee(self) -> dict[Hashable, Any]:
        """A function is inlined into its caller's module. A stage is a module of its own."""
        if not self.is_region:
            return self.statics
        self.stages += 1
        own: dict[Hashable, Any] = self.statics.setdefault(self.stages, {})
        return own


current: ContextVar[Scope | None] = ContextVar("hls_scope", default=None)
