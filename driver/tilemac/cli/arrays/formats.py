"""Telling a file's format. Its contents outrank its suffix."""

import contextlib
import enum
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ...loading import LFS_POINTER


class Format(enum.Enum):
    """Each value is what a message calls a file of that format."""

    NPY = "a .npy file"
    NPZ = "a .npz archive"
    CSV = "a table of text"
    WAV = "a WAV file"
    IMAGE = "a PNG or JPEG image"
    RAW = "raw values"


SUFFIXES = {
    ".npy": Format.NPY,
    ".npz": Format.NPZ,
    ".wav": Format.WAV,
    **dict.fromkeys((".csv", ".tsv"), Format.CSV),
    **dict.fromkeys((".png", ".jpg", ".jpeg"), Format.IMAGE),
}
#: Raw values may begin with any bytes, so each signature is long enough not to occur by chance.
_SIGNATURES = {
    rb"\x93NUMPY": Format.NPY,
    rb"PK\x03\x04.{26}.*?\.npy": Format.NPZ,
    rb"(RIFF|RIFX|RF64)....WAVE": Format.WAV,
    rb"\x89PNG\r\n\x1a\n": Format.IMAGE,
    rb"\xff\xd8\xff(\xe0..JFIF|\xe1..Exif|\xe1..http|\xe2..ICC_|\xee..Adobe|\xdb\0)": Format.IMAGE,
}


class _Foreign(NamedTuple):
    """A format that no command reads."""

    suffixes: str
    signature: bytes | None
    name: str
    advice: str


_AS_ARRAY = "save the array with numpy.save"
_FOREIGN = (
    _Foreign("", re.escape(LFS_POINTER), "a Git LFS pointer", "fetch the data with `git lfs pull`"),
    _Foreign(".html .htm", rb"(?i)\s*<(!doctype )?html", "a web page", "download the raw file"),
    _Foreign(".xlsx .xls .ods .numbers", None, "a spreadsheet", "save its sheet as CSV"),
    _Foreign(".pt .pth", None, "a PyTorch file", _AS_ARRAY),
    _Foreign(".zip", rb"PK\x03\x04", "a zip archive", "unpack it first"),
    _Foreign(
        ".gz .bz2 .xz .zst .7z .tar",
        rb"\x1f\x8b\x08[\0\x08]|BZh\d1AY|\xfd7zXZ\0|\x28\xb5\x2f\xfd",
        "compressed or an archive",
        "unpack it first",
    ),
    _Foreign(
        ".pkl .pickle",
        rb"\x80[\x04\x05]\x95....\0\0\0\0|\x80[\x02\x03]cnumpy",
        "a pickle, which could run code",
        _AS_ARRAY,
    ),
    _Foreign(".h5 .hdf5 .mat", rb"\x89HDF\r\n|MATLAB \d", "an HDF5 or MATLAB file", _AS_ARRAY),
    _Foreign(".parquet .feather .arrow", rb"PAR1\x15|ARROW1", "a data frame", "save it as CSV"),
    _Foreign(".safetensors", rb'.{4}\0\0\0\0\{"', "a safetensors file", _AS_ARRAY),
    _Foreign(".json .jsonl", rb'\s*(\[[\s\[]*-?\d[\d.]*,[ \d-]|\{\s*"\w+":)', "JSON", _AS_ARRAY),
    _Foreign(".pb", None, "a protocol buffer", _AS_ARRAY),
    _Foreign(".pdf", rb"%PDF-", "a PDF document", _AS_ARRAY),
    _Foreign(".tflite .onnx .tmc", rb"....TFL3", "a model", "give an array in its place"),
    _Foreign(
        ".gif .bmp .tif .tiff .webp .heic .avif .ppm .pgm .svg",
        rb"GIF8[79]a|BM....\0{4}..\0\0[(l|]\0{3}|II\*\0|MM\0\*|RIFF....WEBP|P[56]\s+\d+\s+\d+\s",
        "an image, but neither PNG nor JPEG",
        "convert it to one of those",
    ),
    _Foreign(
        ".mp3 .flac .ogg .opus .m4a .aac .aif .aiff .mp4 .mov .avi",
        rb"ID3[\x02-\x04]\0|fLaC|OggS\0|FORM....AIF|\0\0\0.ftyp|RIFF....AVI ",
        "sound or video, but not WAV",
        "convert it to WAV",
    ),
)
#: Enough for any signature, and for a table's heading and first numbers.
_HEAD_BYTES = 1 << 16
_CONTROL_BYTE = re.compile(rb"[\0-\x08\x0b\x0c\x0e-\x1f\x7f]")
_LINE_OF_NUMBERS = re.compile(rb'^[-+.,;eE"\t ]*\d[-+.,;eE"\d\t ]*\r?(?:\n|\Z)', re.MULTILINE)
_PARTED = re.compile(rb"\d[,;\t\r\n ]")


class Source(NamedTuple):
    """A file that is open for reading, at its start."""

    path: Path
    stream: BinaryIO
    size: int
    format: Format
    #: The array that was asked for as FILE.npz:NAME.
    member: str | None


def split_member(path: Path) -> tuple[Path, str | None]:
    """FILE.npz:NAME as the file and the name. Any other path has no name."""
    if (named := re.match(r"(?i)(.*?\.npz):(.+)", str(path))) and not path.expanduser().exists():
        return Path(named[1]), named[2]
    return path, None


def names_an_array(path: Path) -> bool:
    """Whether the suffix is that of a format that the commands read."""
    return split_member(path)[0].suffix.lower() in SUFFIXES


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Source]:
    """Open a file or a pipe. One that is empty, or plainly of a foreign format, is refused."""
    path, member = split_member(path)
    with path.expanduser().open("rb") as file:
        stream = file if file.seekable() else io.BytesIO(file.read())
        head, size = stream.read(_HEAD_BYTES), stream.seek(0, io.SEEK_END)
        stream.seek(0)
        yield Source(path, stream, size, _format(path, head), member)


def _format(path: Path, head: bytes) -> Format:
    if not head:
        raise ValueError(f"{path} is empty")
    for signature, format in _SIGNATURES.items():
        if re.match(signature, head[:512], re.DOTALL):
            return format
    suffix = path.suffix.lower()
    found = [it for it in _FOREIGN if suffix in it.suffixes.split()]
    found += [it for it in _FOREIGN if it.signature and re.match(it.signature, head, re.DOTALL)]
    if found:
        raise ValueError(f"{path} is {found[0].name}; {found[0].advice}")
    if suffix in SUFFIXES:
        return SUFFIXES[suffix]
    if suffix == ".txt" and head.startswith((b"\xff\xfe", b"\xfe\xff")):
        return Format.CSV
    is_text = not _CONTROL_BYTE.search(head)
    # A flat image may hold only the bytes of digits, so a table must also part or end them.
    lines = _LINE_OF_NUMBERS.findall(head) if len(head) >= 8 else []
    has_numbers = suffix == ".txt" or any(_PARTED.search(line) for line in lines)
    return Format.CSV if is_text and has_numbers else Format.RAW


def is_foreign(suffix: str) -> bool:
    """Whether the suffix names a well-known format that no command reads or writes."""
    return any(suffix in foreign.suffixes.split() for foreign in _FOREIGN)
