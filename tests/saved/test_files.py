"""The loader, on files that are damaged or edited."""

import collections
import copy
import dataclasses
import io
import json
import pickle
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tilemac as tm
from tests.compiler.text.mutations import mutated
from tests.saved.samples import KERNEL, MODEL, W, X, Y
from tilemac.frontends.plan import HostStep
from tilemac.saved import archive, codec
from tilemac_spec.encoding import decode_all, encode

NEW = Path(__file__).parents[1] / "released" / "programs-v2"
NEW_KERNEL, NEW_MODEL = NEW / "ir_dense.tmc", NEW / "tflite_host.tmc"
#: Commands for `tiny`, in version 1 and version 2.
WINDOWS = [folder / "ir_window.tmc" for folder in (NEW.with_name("programs-v1"), NEW)]


def members_of(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as file:
        for name, contents in members.items():
            file.writestr(name, contents)
    return data.getvalue()


def replaced(old, new, path=NEW_KERNEL):
    members = members_of(path)
    assert old in members["program.json"]
    return zipped(members | {"program.json": members["program.json"].replace(old, new)})


WRONG = {
    "is empty": b"",
    "is not a saved program": pickle.dumps([1]),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "truncated or damaged": KERNEL.read_bytes()[:-30],
    "zip archive with no program.json": zipped({"data.pkl": b""}),
    "not that of a tilemac program": zipped({"program.json": b"[]"}),
    "recursion": zipped({"program.json": b"[" * 100_000}),
    "has version 3, and this tilemac reads up to 2": replaced(b'"version": 2', b'"version": 3'),
    "stands for nothing": replaced(b'"executable"', b'"pathlib.Path"'),
    "executable has no field 'code'": replaced(b'"macs"', b'"code"'),
    "config lacks its field 'rows'": replaced(b'"rows": 32, ', b""),
    "slot.index cannot be '0'": replaced(b'"index": 0', b'"index": "0"'),
    "'i7' is not a valid Type": replaced(b'"i8"', b'"i7"'),
    "cannot hold arrays of 'object'": replaced(b'{"bytes": 0}', b'{"array": [0, "object", [1]]}'),
    "neither a kernel nor a model": replaced(b'"program": ', b'"program": 1, "other": '),
    "without a slot of its own": replaced(b'"index": 3', b'"index": 0'),
    "impossible index": replaced(b'"index": 0', b'"index": 16', WINDOWS[1]),
    "writes a buffer that the program only reads": replaced(b'"output"', b'"input"', WINDOWS[1]),
    "that the program only reads": replaced(b'"written": [3, 4]', b'"written": [3]', WINDOWS[0]),
    "not a well-formed program of version 1": replaced(b'"INT8"', b'"INT7"', KERNEL),
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_file_is_named_for_what_it_is(devices, tmp_path, message):
    (tmp_path / "a.tmc").write_bytes(WRONG[message])
    with pytest.raises(ValueError, match=message):
        tm.load_program(tmp_path / "a.tmc", device=devices["tiny"])


def test_saved_commands_must_keep_to_their_buffers(devices, tmp_path):
    members = members_of(KERNEL)
    commands = decode_all(members["data/1"])
    commands[-1].offset += 7
    (tmp_path / "a.tmc").write_bytes(zipped(members | {"data/1": encode(commands)}))
    with pytest.raises(ValueError, match="reaches outside the buffer"):
        tm.load_program(tmp_path / "a.tmc", device=devices["tiny"])


def test_values_come_back_as_they_were():
    array = np.arange(6, dtype=">i2").reshape(2, 3).T
    values = {"a": array, "b": array, "c": np.float32(0.1), "d": (-np.inf, 0.1, None, b"\0", "é")}
    step = HostStep(name="", op="", framework="", inputs=(), outputs=(), attributes=values)
    data, blobs = codec.to_json(step)
    back = codec.from_json(json.loads(json.dumps(data, allow_nan=False)), blobs)
    np.testing.assert_equal(dataclasses.asdict(back), dataclasses.asdict(step))
    assert back.attributes["a"] is back.attributes["b"] and type(back.attributes["c"]) is np.float32


def test_damaged_bytes_are_refused_or_do_not_matter(devices, tmp_path):
    rng, path, refused = random.Random(0), tmp_path / "a.tmc", 0
    for _ in range(600):
        data = bytearray(KERNEL.read_bytes())
        at = rng.randrange(len(data))
        data[at : at + rng.choice((1, 1, 1, 9999))] = rng.randbytes(rng.choice((0, 1, 1, 1)))
        path.write_bytes(data)
        try:
            program = tm.load_program(path, device=devices["tiny"])
        except ValueError as error:
            assert str(path) in str(error)
            refused += 1
        else:
            program(X, W, y := np.full((9, 6), -1, np.int8))
            assert np.array_equal(y, Y)
    assert 300 < refused < 600


def places(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places(value)


def edited(rng, members):
    """A sound archive in which one value of the JSON, or one blob, has been changed."""
    if rng.random() < 0.15:
        data = members[name := rng.choice(list(members)[1:])]
        if data.startswith(b".version"):
            return members | {name: mutated(rng, data.decode()).encode(errors="replace")}
        at = rng.randrange(len(data) or 1)
        return members | {name: data[:at] + rng.randbytes(rng.choice((0, 1, 1))) + data[at + 1 :]}
    manifest = json.loads(members["program.json"])
    everywhere = list(places(manifest))
    tree, key = rng.choice(everywhere)
    alike = [other[at] for other, at in everywhere if type(other[at]) is type(tree[key])]
    odd = [None, True, -1, 0, 255, 2**31, 2**70, 0.5, "", "a b", [], [[]], {}]
    tree[key] = copy.deepcopy(rng.choice(rng.choice((alike, alike, odd))))
    if rng.random() < 0.15:
        del tree[key]
    return members | {"program.json": json.dumps(manifest)}


def load_and_run(path, device):
    program = tm.load_program(path, device=device)
    ports = {port.name: port for port in program.inputs}
    if any(not port.is_fixed or np.prod(port.shape, dtype=float) > 1e6 for port in ports.values()):
        return
    arrays = {name: np.ones(port.shape, port.dtype) for name, port in ports.items()}
    program(**arrays) if callable(program) else program.run(arrays)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("sample", "count"),
    [(KERNEL, 300), (MODEL, 150), (WINDOWS[1], 300), (NEW_MODEL, 150)],
    ids=["kernel-v1", "model-v1", "kernel-v2", "model-v2"],
)
def test_an_edited_file_runs_or_is_a_clear_error(devices, tmp_path, sample, count):
    rng, members, endings = random.Random(0), members_of(sample), collections.Counter()
    for _ in range(count):
        (tmp_path / "a.tmc").write_bytes(zipped(edited(rng, members)))
        try:
            load_and_run(tmp_path / "a.tmc", devices[rng.choice(("tiny", "default"))])
            endings["ran"] += 1
        except (ValueError, TypeError, tm.TilemacError) as error:
            assert str(error)
            endings["refused"] += 1
    assert min(endings["ran"], endings["refused"]) > count // 10


def test_what_cannot_be_loaded_is_not_saved():
    wrong = dataclasses.replace(archive.read(KERNEL), slots=None)
    with pytest.raises(ValueError, match=r"kernel\.slots cannot be None"):
        archive.write(wrong, io.BytesIO())
