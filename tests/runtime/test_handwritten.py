"""`Device.execute`."""

import numpy as np
import pytest

import tilemac as tm
from tilemac_spec.faults import Cause

ADD = """\
.buffer x, y, out
load slot=x target=parameter local=0 length=12
load slot=y target=parameter local=16 length=12 signal=store
configure wait=load
vector slot=out columns=6 width=half first_width=half has_second=true second=16 second_width=half
"""
X = np.arange(6, dtype=np.int16).reshape(2, 3) * 100


@pytest.fixture(scope="module")
def tiny():
    with tm.open("model", config="tiny") as device:
        yield device


def test_any_layout_is_seen_row_major_and_unwritten_bytes_stay(tiny):
    out = np.full((4, 2), -1, ">i2").T
    tiny.execute(ADD, x=np.asfortranarray(X), y=tiny.asarray(X + 1), out=out)
    assert out.tolist() == [[1, 201, 401, 601], [801, 1001, -1, -1]]


def test_a_file_and_one_array_under_three_names(tiny, tmp_path):
    (path := tmp_path / "add.s").write_text(ADD)
    x = X.copy()
    tiny.execute(path, x=x, y=x, out=x)
    assert np.array_equal(x, 2 * X)
    with pytest.raises(TypeError, match=r"for the file, give Path\("):
        tiny.execute(str(path), x=x, y=x, out=x)


def test_a_fault_has_its_line_and_changes_nothing(tiny):
    out, free = np.zeros_like(X), tiny.info()["free_bytes"]
    with pytest.raises(tm.DeviceFault, match=r"line 5, column 1: .*wait for a token") as raised:
        tiny.execute(ADD.replace("wait=load", ""), x=X, y=X, out=out)
    assert (raised.value.cause, raised.value.command) == (Cause.RACE, 3)
    assert not out.any()
    with pytest.raises(tm.DeviceFault, match=r"line 1, column 1: .*unknown opcode"):
        tiny.execute(".raw " + "00" * 64)
    assert tiny.info()["free_bytes"] >= free - 5 * 64


MISUSE = [
    (ADD, {"out": X[0].copy()}, ValueError, "line 5.* writes bytes 0 to 11 of out, which has 6"),
    (ADD + " rows=2 row_stride=-1", {}, ValueError, "writes bytes -1 to 11"),
    (ADD, {"y": X[:0]}, ValueError, "line 3.* reads bytes 0 to 11 of y, which has 0"),
    (ADD.replace("slot=y", "slot=7"), {}, tm.CompileError, "line 3.* no .buffer names slot 7"),
    (".config rows=16\n" + ADD, {}, tm.CompileError, "rows=16, and the device has 4"),
    (ADD, {"z": X}, TypeError, "buffers are x, y, out, and those given are x, y, out, z"),
    (ADD, {"x": [1, 2]}, TypeError, "buffer x must be an array of numbers, not list"),
    (ADD, {"out": np.broadcast_to(X, X.shape)}, TypeError, "must be a writable NumPy array"),
    (b"\0" * 64, {}, TypeError, "tm.disassemble"),
]


@pytest.mark.parametrize(("text", "changes", "kind", "message"), MISUSE, ids=range(len(MISUSE)))
def test_misuse(tiny, text, changes, kind, message):
    with pytest.raises(kind, match=message):
        tiny.execute(text, **{"x": X, "y": X, "out": X.copy()} | changes)
