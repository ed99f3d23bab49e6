"""A saved program's file: a ZIP archive of `program.json` and the blobs `data/0`, `data/1`, ..."""

import io
import json
import reprlib
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Any, BinaryIO

from . import codec, version1
from .contents import Saved

VERSION = 2
MAGIC = b"PK\x03\x04"
_MANIFEST = "program.json"
#: All that a device can address.
_MOST_BYTES = 1 << 32
#: What `zipfile` and `json` raise for damaged input.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, struct.error, EOFError, OverflowError, RuntimeError),
    *(ValueError, TypeError),
)


def write(saved: Saved, file: BinaryIO) -> None:
    """Write the archive. The same program always gives the same bytes."""
    data, blobs = codec.to_json(saved)
    codec.from_json(data, blobs)  # Refuse now what could not be loaded later.
    manifest = {"format": "tilemac program", "version": VERSION, "blobs": len(blobs)}
    members = {_MANIFEST: json.dumps(manifest | {"program": data}).encode()}
    members |= {f"data/{number}": blob for number, blob in enumerate(blobs)}
    with zipfile.ZipFile(file, "w") as archive:
        for name, contents in members.items():
            archive.writestr(zipfile.ZipInfo(name), contents, zipfile.ZIP_DEFLATED, compresslevel=1)


def read(path: Path) -> Saved:
    """The program in a file, or a ValueError that says what is wrong with it."""
    data = path.read_bytes()
    if not data.startswith(MAGIC):
        kind = "empty" if not data else "not a saved program"
        if data.startswith(b"version https://git-lfs"):
            raise ValueError(f"{path} is a Git LFS pointer; fetch the program with `git lfs pull`")
        raise ValueError(f"{path} is {kind}; `tilemac compile` makes one of a kernel or a model")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            manifest = _manifest(archive)
            blobs = [_member(archive, f"data/{number}") for number in range(manifest["blobs"])]
        program = manifest["program"]
        if manifest["version"] == 1:
            program, blobs = version1.upgrade(program, blobs)
        if not isinstance(saved := codec.from_json(program, blobs), Saved):
            raise ValueError("it holds neither a kernel nor a model")
        return saved
    except zipfile.BadZipFile as error:
        raise ValueError(f"cannot load {path}: it is truncated or damaged ({error})") from None
    except _DAMAGE as error:
        raise ValueError(f"cannot load {path}: {str(error) or 'it ends too soon'}") from None


def _manifest(archive: zipfile.ZipFile) -> dict[str, Any]:
    if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
        raise ValueError("it unpacks to more than 4 GiB")
    match manifest := json.loads(_member(archive, _MANIFEST)):
        case {"format": "tilemac program", "version": version} if version not in (1, VERSION):
            raise ValueError(
                f"it has version {reprlib.repr(version)}, and this tilemac reads up to {VERSION}; "
                "upgrade tilemac, or compile the program again"
            )
        case {"format": "tilemac program", "version": _, "blobs": int(), "program": _}:
            return manifest
    raise ValueError(f"its {_MANIFEST} is not that of a tilemac program")


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    try:
        member = archive.getinfo(name)
    except KeyError:
        raise ValueError(f"it is a zip archive with no {name}") from None
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"its {name} is packed by an unknown method")
    return archive.read(member)
