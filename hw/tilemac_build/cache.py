"""The build cache: folders named by a digest of everything that went into them.

An entry is built in a scratch folder and renamed into place, so it exists whole or not at all.
Its manifest holds a digest of each file, so one that was damaged later is noticed and built again.
"""

import contextlib
import errno
import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from . import BuildError, progress

MANIFEST = "manifest.json"
MANIFEST_VERSION = 1
#: Longer than any one build on a slow, busy machine.
LOCK_TIMEOUT_SECONDS = 3600


@dataclass(frozen=True)
class Entry:
    """One finished build. `used` is the time of its last use, in seconds since the epoch."""

    kind: str
    label: str
    path: Path
    nbytes: int
    used: float
    intact: bool


def root() -> Path:
    """The cache's folder: TILEMAC_CACHE, or else the user's own."""
    if chosen := os.environ.get("TILEMAC_CACHE"):
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_cache_path("tilemac", appauthor=False)


def digest(*parts: str | bytes | Path) -> str:
    """A key for these parts. A Path stands for its content, wherever on the disk it lies."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            part = _digest_folder(part) if part.is_dir() else part.read_bytes()
        data = part if isinstance(part, bytes) else part.encode(errors="surrogateescape")
        state.update(len(data).to_bytes(8, "little") + data)
    return state.hexdigest()


def source_files(folder: Path) -> Iterator[Path]:
    """The files under `folder`, without what Python and editors leave there."""
    for path in folder.iterdir():
        if path.name.startswith((".", "#", "__pycache__")) or path.name.endswith("~"):
            continue
        if path.is_dir():
            yield from source_files(path)
        else:
            yield path


def entry(kind: str, key: str, build: Callable[[Path], object], *, label: str) -> Path:
    """Return the entry's folder, first calling `build` on an empty one if it is missing or damaged.

    The folder is renamed after `build`, so what it writes must not depend on the folder's path.
    `label` names the thing for people, as in "Verilog (default)".
    """
    folder = root() / "builds" / f"{kind}-{key[:24]}"
    if not _is_intact(folder):
        with explain_os_errors(), lock(folder, waiting_for=label):
            if not _is_intact(folder):
                _build(folder, build, label)
    with contextlib.suppress(OSError):  # A read-only cache still serves what it holds.
        os.utime(folder / MANIFEST)
    return folder


def entries() -> list[Entry]:
    """Every entry, the most recently used first."""
    found = []
    for folder in (root() / "builds").glob("*-*/"):
        if folder.name.startswith("."):
            continue
        with contextlib.suppress(FileNotFoundError):  # Another process may be pruning.
            manifest = _read_manifest(folder)
            used = (folder / MANIFEST if manifest else folder).stat().st_mtime
            kind, label = folder.name.rpartition("-")[0], str(manifest.get("label", ""))
            found.append(Entry(kind, label, folder, size(folder), used, _is_intact(folder)))
    return sorted(found, key=lambda item: -item.used)


def prune(unused_seconds: float) -> list[Entry]:
    """Remove what is damaged, abandoned, or unused for that long. Builds in progress stay."""
    import filelock

    removed = []
    with explain_os_errors():
        for item in entries():
            if not item.intact or item.used <= time.time() - unused_seconds:
                with contextlib.suppress(filelock.Timeout), _file_lock(item.path, timeout=0):
                    shutil.rmtree(item.path)
                    removed.append(item)
        for scratch in (root() / "builds").glob(".*.*/"):
            folder = scratch.with_name(scratch.name.split(".")[1])
            with contextlib.suppress(filelock.Timeout), _file_lock(folder, timeout=0):
                shutil.rmtree(scratch, ignore_errors=True)
    return removed


def size(folder: Path) -> int:
    """The bytes in the files under `folder`."""
    return sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir())


@contextlib.contextmanager
def lock(folder: Path, *, waiting_for: str) -> Iterator[None]:
    """Keep other threads and processes from writing `folder`. A process that dies lets go."""
    import filelock

    with contextlib.ExitStack() as stack:
        try:
            with progress.task(f"Waiting for another process to finish {waiting_for}"):
                stack.enter_context(_file_lock(folder, timeout=LOCK_TIMEOUT_SECONDS))
        except filelock.Timeout as error:
            raise BuildError(
                f"another process has been building {waiting_for} for over "
                f"{LOCK_TIMEOUT_SECONDS} seconds and holds {error.lock_file}; stop it and try again"
            ) from None
        yield


@contextlib.contextmanager
def explain_os_errors() -> Iterator[None]:
    """Turn a failure to write the cache into a BuildError that says what to do."""
    try:
        yield
    except OSError as error:
        # Copying a folder gathers its errors into one, which keeps only their text.
        if error.errno in (errno.ENOSPC, errno.EDQUOT) or tells_of_full_disk(str(error)):
            raise disk_full() from error
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST):
            raise BuildError(
                f"the cache at {root()} cannot be written ({error.strerror}: {error.filename}); "
                "set TILEMAC_CACHE to a folder that you can write"
            ) from error
        raise BuildError(f"a build in the cache at {root()} failed: {error}") from error


def tells_of_full_disk(text: str) -> bool:
    """Whether a message, from Python or from a tool, says that a disk has no room."""
    return any(sign in text for sign in ("No space left", "NoSpaceLeft", "Disk quota exceeded"))


def disk_full() -> BuildError:
    """The error for a cache whose disk has no room."""
    return BuildError(
        f"the disk that holds the cache at {root()} is full; free some space, "
        "run `tilemac cache prune`, or set TILEMAC_CACHE to another disk"
    )


def _digest_folder(folder: Path) -> str:
    names = sorted(file.relative_to(folder).as_posix() for file in source_files(folder))
    return digest(*names, *(folder / name for name in names))


def _file_lock(folder: Path, timeout: float) -> contextlib.AbstractContextManager[object]:
    import filelock

    locks = root() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    return filelock.FileLock(locks / folder.name, timeout=timeout)


def _build(folder: Path, build: Callable[[Path], object], label: str) -> None:
    folder.parent.mkdir(exist_ok=True)
    # With the lock held, any scratch folder of this entry was left by a build that was killed.
    for abandoned in folder.parent.glob(f".{folder.name}.*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{folder.name}.", dir=folder.parent))
    try:
        scratch.chmod(0o755)  # mkdtemp's own mode would shut out others who share the cache.
        with progress.task(f"Building {label}"):
            build(scratch)
        names = (path.relative_to(scratch) for path in scratch.rglob("*") if path.is_file())
        files = {name.as_posix(): digest(scratch / name) for name in sorted(names)}
        manifest = {"version": MANIFEST_VERSION, "label": label, "files": files}
        (scratch / MANIFEST).write_text(json.dumps(manifest, indent=1))
        if folder.exists():
            shutil.rmtree(folder)
        scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _read_manifest(folder: Path) -> dict[str, object]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return {}
    current = isinstance(manifest, dict) and manifest.get("version") == MANIFEST_VERSION
    return manifest if current else {}


def _is_intact(folder: Path) -> bool:
    files = _read_manifest(folder).get("files")
    if not isinstance(files, dict):
        return False
    try:
        return all(digest(folder / name) == expected for name, expected in files.items())
    except OSError:
        return False
