"""Files that claim a huge shape are refused by name, in a process that may use only 2 GiB."""

import io
import json
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import soundfile
from numpy.lib import format as npy
from PIL import Image

from tests.frontends.tflite.builder import Builder

CAPPED = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
from tilemac.cli import main
for arguments in json.loads(sys.argv[1]):
    with contextlib.redirect_stderr(io.StringIO()) as said, contextlib.suppress(SystemExit):
        main(arguments)
    print(json.dumps(said.getvalue()))
"""


def header(shape):
    file = io.BytesIO()
    npy.write_array_header_1_0(file, {"descr": "|i1", "fortran_order": False, "shape": shape})
    return file.getvalue()


def write_png(name, side):
    Image.new("RGB", (1, 1)).save(name)
    data = bytearray(Path(name).read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    Path(name).write_bytes(data)


def write_jpeg(name, side):
    Image.new("RGB", (1, 1)).save(name)
    data = bytearray(Path(name).read_bytes())
    frame = data.index(b"\xff\xc0")
    data[frame + 5 : frame + 9] = struct.pack(">HH", side, side)
    Path(name).write_bytes(data)


def write_npz(name, compression, claimed=None):
    with zipfile.ZipFile(name, "w", compression) as archive:
        archive.writestr("x.npy", header((60_000, 60_000)) + bytes(100))
        archive.filelist[0].file_size = claimed or archive.filelist[0].file_size


def write_tflite(name, shape, layer):
    build = Builder(np.random.default_rng(0))
    y = layer(build, build.input((1, 4, 4, 3)))
    build.graph.tensors[0].shape = shape
    Path(name).write_bytes(build.finish(y))


def oversized():
    """Writes the files, and gives each command with what it must say."""
    np.save("b.npy", np.ones((3, 3), np.int8))
    Path("shape.npy").write_bytes(header((10**6, 10**6)))
    Path("header.npy").write_bytes(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{")
    write_npz("shape.npz", zipfile.ZIP_DEFLATED)
    write_npz("bomb.npz", zipfile.ZIP_DEFLATED, claimed=4 * 10**9)
    write_npz("stored.npz", zipfile.ZIP_STORED, claimed=4 * 10**9)
    write_png("large.png", 12_000)
    write_png("huge.png", 10**6)
    write_png("small.png", 1)
    write_jpeg("huge.jpg", 65_000)
    soundfile.write("long.wav", np.zeros(10), 8000)
    Path("long.wav").write_bytes(
        Path("long.wav").read_bytes()[:40] + b"\xf0\xff\xff\xff" + bytes(20)
    )
    for name in "sparse.csv", "sparse.dat":
        with Path(name).open("wb") as file:
            file.truncate(3 << 30)
    write_tflite("m.tflite", [1, 4, 4, 3], Builder.softmax)
    write_tflite("wide.tflite", [1, 20_000, 20_000, 3], Builder.softmax)
    write_tflite("huge.tflite", [1, 10**6, 10**6, 3], lambda build, x: build.conv(x, 4))
    files = {
        "shape.npy": "takes 1,000,000,000,000 bytes, and it has 0",
        "header.npy": "has a truncated or damaged header",
        "shape.npz": "takes 3,600,000,000 bytes, and it has 100",
        "bomb.npz": "unpacks to 4,000,000,000 bytes",
        "stored.npz": "takes 3,600,000,000 bytes",
        "large.png": "has over 67,108,864 pixels",
        "huge.png": "has over 67,108,864 pixels",
        "huge.jpg": "has over 67,108,864 pixels",
        "long.wav": "its header claims 4,294,967,280 bytes",
        "sparse.csv": "the limit for text",
    }
    for name, message in files.items():
        yield ["matmul", name, "b.npy", "-o", "c.npy"], message
        yield ["run", "m.tflite", name], message
    yield ["run", "m.tflite", "sparse.dat"], "its 3,221,225,472 bytes do not fit"
    yield ["run", "wide.tflite", "small.png"], "has over 67,108,864 pixels"
    yield ["run", "huge.tflite", "b.npy"], "has over 2,147,483,647 elements"


def test_each_is_refused_before_memory_is_taken(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # Each thread reserves address space.
    commands, messages = zip(*oversized(), strict=True)
    ran = subprocess.run(
        [sys.executable, "-c", CAPPED, json.dumps(commands)],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert ran.returncode == 0, ran.stderr
    for command, message, said in zip(commands, messages, ran.stdout.splitlines(), strict=True):
        assert message in json.loads(said), command
