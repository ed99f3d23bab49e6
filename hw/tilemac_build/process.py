"""Running a tool so that no timeout, Ctrl-C or kill leaves any of its processes behind."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import BuildError, cache

Command = Sequence[str | Path]

TIMEOUT_SECONDS = 1800
_SHOWN_LINES = 30


def run(
    command: Command,
    *,
    what: str,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = TIMEOUT_SECONDS,
) -> str:
    """Run `command` and return what it printed. `what` names the step, as in "compiling x.c".

    `env` adds to this process's environment.
    """
    return run_all([command], what=what, cwd=cwd, env=env, timeout=timeout)[0]


def run_all(
    commands: Sequence[Command],
    *,
    what: str,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = TIMEOUT_SECONDS,
) -> list[str]:
    """Like `run`, for independent commands, as many at a time as there are cores."""
    deadline = time.monotonic() + timeout
    waiting = list(enumerate(commands))
    running: dict[int, _Job] = {}
    outputs = [""] * len(commands)
    try:
        while waiting or running:
            while waiting and len(running) < cores():
                index, command = waiting.pop(0)
                running[index] = _Job(command, what, cwd, env)
            for index, job in list(running.items()):
                if job.has_ended():
                    outputs[index] = job.output()
                    running.pop(index).close()
            if running and time.monotonic() > deadline:
                raise BuildError(f"{what} did not finish in {timeout:g} seconds")
    finally:
        for job in running.values():
            job.close()
    return outputs


def python(module: str, *arguments: str | Path) -> list[str | Path]:
    """The command that runs `module` in a new interpreter, with this one's import path."""
    path = [str(Path(folder).absolute()) for folder in sys.path]
    start = f"import runpy, sys; sys.path[:] = {path!a}; "
    start += f"runpy.run_module({module!r}, run_name='__main__', alter_sys=True)"
    return [sys.executable, "-c", start, *arguments]


def cores() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class _Job:
    """One command, in a process group of its own."""

    def __init__(
        self, command: Command, what: str, cwd: Path | None, env: Mapping[str, str] | None
    ) -> None:
        self._what = what
        # A file, unlike a pipe, never fills up and blocks the tool.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._guard = _start_guard()
        try:
            self._process = subprocess.Popen(
                command,
                cwd=cwd,
                env={**os.environ, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=subprocess.STDOUT,
                process_group=self._guard.pid if self._guard else None,
            )
        except OSError as error:
            self._release()
            raise BuildError(f"{what} failed: cannot run {command[0]}: {error.strerror}") from None

    def has_ended(self) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=0.02)
        return self._process.returncode is not None

    def output(self) -> str:
        """What the ended command printed, or a BuildError with the gist of it."""
        self._log.seek(0)
        text = self._log.read().decode(errors="replace")
        status = self._process.returncode
        if status == 0:
            return text
        if cache.tells_of_full_disk(text):
            raise cache.disk_full()
        if status < 0:
            cause = signal.strsignal(-status)
            hint = "; the machine may be out of memory" if status == -9 else ""
            raise BuildError(f"{self._what} was stopped by a signal ({cause}){hint}\n{_gist(text)}")
        raise BuildError(f"{self._what} failed:\n{_gist(text) or f'exit status {status}'}")

    def close(self) -> None:
        self._release()
        self._process.kill()
        self._process.wait(timeout=60)

    def _release(self) -> None:
        self._log.close()
        if self._guard:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.communicate(timeout=60)


def _start_guard() -> "subprocess.Popen[bytes] | None":
    """Lead a new process group, and kill it when this process dies and so closes the pipe."""
    if sys.platform == "win32":
        return None
    command = ["/bin/sh", "-c", "read _; kill -9 0"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0)


def _gist(text: str) -> str:
    # Compilers put the cause first, and Python puts it last.
    lines = [line[:400] for line in text.strip().splitlines()]
    if len(lines) > 2 * _SHOWN_LINES:
        lines[_SHOWN_LINES:-_SHOWN_LINES] = ["..."]
    return "\n".join(lines)
