"""Running a sweep's tasks on Dask: in processes of this machine, or through a scheduler."""

import contextlib
import importlib.util
import logging
import queue
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ...errors import TilemacError, ToolchainError
from . import figures
from .space import File

CONNECT_SECONDS = 15
#: How long a sweep waits on a scheduler that has no worker.
NO_WORKER_SECONDS = 120
_ANSWER_SECONDS = 120
_POLL_SECONDS = 0.5


class Task(NamedTuple):
    """A call of `figures.area`, `figures.cell_area` or `figures.cycles`."""

    function: Callable[..., figures.Figures]
    parameters: dict[str, Any]
    method: str
    subjects: tuple[Any, ...]


@contextlib.contextmanager
def connected(scheduler: str | None, workers: int) -> Iterator[Any]:
    """A Dask client: of the scheduler at this address, or else of so many local workers."""
    if importlib.util.find_spec("distributed") is None:
        raise ToolchainError("a sweep needs Dask; in tilemac's folder, run: pip install '.[sweep]'")
    import distributed

    with contextlib.ExitStack() as stack:
        target: Any = scheduler
        if scheduler is None:
            local = distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                # Dask serves HTTP even with no dashboard. Port 0 is any that is free.
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
            target = stack.enter_context(local)
        try:
            client = distributed.Client(target, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise TilemacError(
                f"no Dask scheduler answers at {scheduler!r} ({error}); start one with "
                "`dask scheduler`, and give the address that it prints"
            ) from None
        with client:
            yield client


def results(client: Any, tasks: Mapping[str, Task]) -> Iterator[tuple[str, figures.Figures]]:
    """Each task's key and figures, as it ends. Dask runs a lost worker's tasks again."""
    from distributed import KilledWorker

    # A file is a task of its own: it is sent once, and the scheduler can send it again.
    files = {it for task in tasks.values() for it in task.subjects if isinstance(it, File)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        sent = {file: client.submit(File, file.name, file.content, pure=False) for file in files}

    ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
    waiting = {}
    for key, (function, parameters, method, subjects) in tasks.items():
        arguments = function, parameters, method, *(sent.get(it, it) for it in subjects)
        future = client.submit(figures.attempt, figures.code_digest(), *arguments, pure=False)
        waiting[future] = key
        future.add_done_callback(ended.put)

    while waiting:
        future = _next_to_end(client, ended)
        if future.cancelled():
            raise _stopped("the scheduler went away, or cancelled the sweep")
        try:
            found = future.result(timeout=_ANSWER_SECONDS)
        except KilledWorker:
            found = {"error": "each worker that tried this died; it may need more memory"}
        except Exception as error:
            if client.status != "running" or future.status != "error":
                raise _stopped(f"a result could not be fetched ({error!r})") from None
            found = figures.failure(error)
        yield waiting.pop(future), found


def _next_to_end(client: Any, ended: "queue.SimpleQueue[Any]") -> Any:
    """The next future to finish. Tasks have their own timeouts, so only having no worker is one."""
    seen = time.monotonic()
    while time.monotonic() - seen < NO_WORKER_SECONDS:
        with contextlib.suppress(queue.Empty):
            return ended.get(timeout=_POLL_SECONDS)
        try:
            if client.status != "running":
                raise ConnectionError
            if client.nthreads(callback_timeout=_ANSWER_SECONDS):
                seen = time.monotonic()
        except OSError:
            raise _stopped("the scheduler went away") from None
    raise _stopped(
        f"the scheduler has had no worker for {NO_WORKER_SECONDS} seconds; start some with "
        f"`dask worker {client.scheduler.address}`"
    )


def _stopped(why: str) -> TilemacError:
    return TilemacError(f"{why}. The finished points are kept: run the sweep again to resume")
