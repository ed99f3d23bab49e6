"""An export into a folder that already holds files, of an earlier export or of the user's own."""

import json
from pathlib import Path
from typing import NamedTuple

MANIFEST = "tilemac.json"
#: Exports of these two alone have no manifest.
_ALWAYS_OURS = ("tilemac.v", "tilemac.h")


class Merge(NamedTuple):
    """What to do to the folder."""

    write: dict[str, bytes]
    #: The user's own files that have the names of ours.
    keep: list[str]
    #: The memories of an earlier Config.
    remove: list[Path]


def merge(contents: dict[str, bytes], folder: Path) -> Merge:
    """A file that was there before the first export is the user's, and the manifest says so."""
    if earlier := _earlier(folder / MANIFEST):
        theirs, memories = earlier
    else:
        theirs, memories = contents.keys() - _ALWAYS_OURS, set()
    keep = [
        name
        for name, content in contents.items()
        if name in theirs and (folder / name).is_file() and (folder / name).read_bytes() != content
    ]
    write = {name: content for name, content in contents.items() if name not in keep}
    if keep:
        manifest = json.loads(contents[MANIFEST]) | {"kept": keep}
        write[MANIFEST] = (json.dumps(manifest, indent=1) + "\n").encode()
    ours = (path for path in sorted(folder.glob("rams/*.v")) if path.stem in memories)
    return Merge(write, keep, [path for path in ours if f"rams/{path.name}" not in contents])


def _earlier(path: Path) -> tuple[set[str], set[str]] | None:
    """The files that an earlier export kept, and the memories that it wrote."""
    if not path.is_file():
        return None
    try:
        manifest = json.loads(path.read_bytes())
        memories = {memory["module"] for memory in manifest["memories"]}
        return set(manifest.get("kept", ())), memories
    except (ValueError, LookupError, TypeError):
        raise ValueError(
            f"{path} is not an export's, and would be overwritten; move it, or give another folder"
        ) from None
