"""The host's calls, placed on the device's clock while a profile is tracing."""

import contextlib
import threading
import time
from collections.abc import Iterator

from ...transport import Transport
from ...transport.tracing import Slice

_UNTRACED = contextlib.nullcontext()


class Calls:
    """Notes the calls to one device, from all its contexts, with a track for each thread."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        #: A list for each trace under way, by the identity of that list.
        self._listeners: dict[int, list[Slice]] = {}

    @contextlib.contextmanager
    def listen(self, wanted: bool) -> Iterator[list[Slice]]:
        """A list that gains each call that ends during the block, if that is `wanted`."""
        heard: list[Slice] = []
        if wanted:
            self._listeners[id(heard)] = heard
        try:
            yield heard
        finally:
            self._listeners.pop(id(heard), None)

    def call(self, name: str, *arrays: object) -> contextlib.AbstractContextManager[None]:
        """A block that is one call on these arrays. Calls must not nest."""
        return self._noting(name, arrays) if self._listeners else _UNTRACED

    @contextlib.contextmanager
    def _noting(self, name: str, arrays: tuple[object, ...]) -> Iterator[None]:
        start, began = int(self._transport.now()), time.perf_counter()
        yield
        details = {
            "arrays": ", ".join(
                f"{getattr(a, 'dtype', '')}{getattr(a, 'shape', '')}" for a in arrays
            ),
            "host_ms": round(1000 * (time.perf_counter() - began), 3),
        }
        track = f"host {threading.current_thread().name}"
        for heard in list(self._listeners.values()):
            heard.append(Slice(track, name, start, int(self._transport.now()), details))
