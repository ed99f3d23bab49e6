import collections

import numpy as np
import pytest
from vcd.reader import TokenKind, tokenize

import tilemac as tm
from tilemac_sim.rtl import layout

A = np.arange(-32, 32, dtype=np.int8).reshape(8, 8)
PRODUCT = "engine.units.matrix.array.column_0.product_0"


def read_waveform(path):
    """Each signal's values by time, under GTKWave's name for it."""
    scopes, names, now, changes = [], {}, None, collections.defaultdict(dict)
    with path.open("rb") as file:
        for token in tokenize(file):
            if token.kind is TokenKind.SCOPE:
                scopes.append(token.scope.ident)
            elif token.kind is TokenKind.UPSCOPE:
                scopes.pop()
            elif token.kind is TokenKind.VAR:
                bits = f"[{token.var.size - 1}:0]" * (token.var.size > 1)
                names[token.var.id_code] = ".".join([*scopes, token.var.reference]) + bits
            elif token.kind is TokenKind.CHANGE_TIME:
                now = token.time_change
            elif token.kind in (TokenKind.CHANGE_SCALAR, TokenKind.CHANGE_VECTOR):
                changes[names[token.data.id_code]][now] = token.data.value
    return changes


def test_a_waveform_holds_just_its_cycles_and_has_a_layout(tmp_path):
    with tm.open("sim:probe", config="tiny") as device:
        tap = device._driver.transport.record([PRODUCT], changes=True)
        device.matmul(A, A)
        truth = dict(tap.samples().rows())
    first, end = list(truth)[3], list(truth)[-3]

    path = tmp_path / "a rün.vcd"
    with tm.open(f"sim?vcd={path}&cycles={first:,}:{end}", config="tiny") as device:
        assert device.uri.startswith("sim:probe")
        device.matmul(A, A)
    changes = read_waveform(path)
    assert list(changes["tilemac.clk"]) == list(range(10 * first, 10 * end, 5))
    wanted = {10 * cycle: value for cycle, value in truth.items() if first <= cycle < end}
    assert changes[f"tilemac.{PRODUCT}[16:0]"] == wanted
    assert len(wanted) > 10

    lines = path.with_suffix(".gtkw").read_text().splitlines()
    shown = [line for line in lines if line.startswith("tilemac.")]
    assert set(shown) <= changes.keys()
    assert len(shown) >= sum(map(len, layout._GROUPS.values()))


def test_a_layout_of_the_users_own_stays(tmp_path):
    (tmp_path / "run.gtkw").write_text("mine")
    tm.open(f"sim?vcd={tmp_path / 'run.vcd'}&cycles=:10", config="tiny").close()
    assert (tmp_path / "run.gtkw").read_text() == "mine"
    assert max(read_waveform(tmp_path / "run.vcd")["tilemac.clk"]) == 95


@pytest.mark.parametrize(
    ("uri", "said"),
    [
        ("sim?cycles=1:2", "needs vcd=FILE"),
        ("sim?vcd=run.vcd&cycles=9:3", "cycles must be a range FIRST:END"),
        ("sim?vcd=run.vcd&cycles=9", "cycles must be a range FIRST:END"),
        ("sim?vcd=run.vcd&signals=m_axi_nothing", "no signal named 'm_axi_nothing'"),
        ("sim:verilator?vcd=run.vcd&cycles=1:2", "only sim:probe takes cycles"),
    ],
)
def test_mistakes_are_named_before_a_file_is_touched(uri, said, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=said):
        tm.open(uri, config="tiny")
    assert not list(tmp_path.iterdir())
