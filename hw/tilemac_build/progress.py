"""Progress on a terminal. A short task shows nothing, nor does any if stderr is no terminal."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

#: A task that ends sooner than this never appears, and never pays for importing rich.
DELAY_SECONDS = 0.7

# A terminal has room for one live display, so all tasks of the process share it.
_lock = threading.Lock()
_display: "Progress | None" = None
_hidden = threading.Event()


class Task:
    """One line of the display: a bar if it has a total, a spinner if not."""

    def __init__(self, description: str, total: float | None) -> None:
        self._description = description
        self._total = total
        self._completed = 0.0
        self._id: TaskID | None = None
        self._finished = False

    def advance(self, amount: float = 1) -> None:
        """Count `amount` more of the total as done."""
        self._completed += amount
        self._refresh()

    def describe(self, description: str) -> None:
        """Change the line's text."""
        self._description = description
        self._refresh()

    def _refresh(self) -> None:
        with _lock:
            if _display is not None and self._id is not None:
                _display.update(self._id, completed=self._completed, description=self._description)

    def show(self) -> None:
        """Put the line on the terminal, unless it has finished."""
        global _display
        with _lock:
            if self._finished:
                return
            if _display is None:
                _display = _start_display()
            self._id = _display.add_task(
                self._description, total=self._total, completed=int(self._completed)
            )

    def finish(self) -> None:
        """Take the line away."""
        global _display
        with _lock:
            self._finished = True
            if _display is None or self._id is None:
                return
            _display.remove_task(self._id)
            self._id = None
            if not _display.tasks:
                _display.stop()
                _display = None


@contextlib.contextmanager
def task(description: str, total: float | None = None) -> Iterator[Task]:
    """Show `description` while the block runs. Tasks may nest, and may run in several threads."""
    line = Task(description, total)
    if sys.stderr is None or not sys.stderr.isatty() or _hidden.is_set():
        yield line
        return
    timer = threading.Timer(DELAY_SECONDS, line.show)
    timer.daemon = True
    timer.start()
    try:
        yield line
    finally:
        timer.cancel()
        line.finish()


@contextlib.contextmanager
def hidden() -> Iterator[None]:
    """Show no task that starts during the block, which wants the terminal to itself."""
    _hidden.set()
    try:
        yield
    finally:
        _hidden.clear()


def _start_display() -> "Progress":
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=20),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    )
    display.start()
    return display
