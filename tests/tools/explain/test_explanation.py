"""The data in the page against NumPy and the sources. in_browser.py tests what is drawn from it."""

import base64
import html
import json
import re
import zlib
from pathlib import Path

import numpy as np
import pytest

import tilemac as tm
from tilemac.tools.ip.block import block
from tilemac_hw.engine.matrix import array
from tilemac_spec.config import PRESETS
from tilemac_spec.encoding import decode

TINY = PRESETS["tiny"]


def data_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def registers(run, name):
    """A register's values by column and row, for each cycle that was kept."""
    values = np.frombuffer(zlib.decompress(base64.b64decode(run["samples"][name])), "<i4")
    values = values.reshape(-1, TINY.cols, 1 if name in ("sum", "total") else TINY.rows)
    return dict(zip((at for span in run["kept"] for at in range(*span)), values, strict=False))


def vectors_of(run):
    """Each row of `a` that entered the array, by the record of events."""
    for event in run["events"]["array"]:
        if event["kind"] == "enter":
            rows = run["vectors"][event["of"]]
            for at, cycle in enumerate(range(event["start"], event["end"])):
                yield rows | {"i": rows["i"] + at, "cycle": cycle}


def text_of(row):
    return "".join(text for _, text in row["line"])


def operands(rng, m, n, k, dtypes=(np.int8, np.int8)):
    shapes = zip([(m, k), (k, n)], dtypes, strict=True)
    return [rng.integers(0, 256, shape).astype(dtype) for shape, dtype in shapes]


def check_vectors(run, a, b):
    """Each vector's label says what the registers held. Returns how often each term was seen."""
    names = ("activation", "weight", "product", "sum", "total")
    activation, weight, product, sums, totals = (registers(run, name) for name in names)
    a, b = a.astype(np.int64), b.astype(np.int64)
    seen = np.zeros((len(a), b.shape[1]), int)
    for vector in vectors_of(run):
        i, k, depth = vector["i"], slice(*vector["k"]), vector["k"][1] - vector["k"][0]
        written = vector["cycle"] + run["writeDelay"]
        for column, j in enumerate(range(*vector["j"])):
            cycle = vector["cycle"] + column
            if not {cycle, cycle + 1, cycle + run["sumDelay"], written} <= sums.keys():
                continue
            assert activation[cycle][column, :depth].tolist() == a[i, k].tolist()
            assert weight[cycle][column, :depth].tolist() == b[k, j].tolist()
            assert product[cycle + 1][column, :depth].tolist() == (a[i, k] * b[k, j]).tolist()
            assert sums[cycle + run["sumDelay"]][column, 0] == a[i, k] @ b[k, j]
            assert totals[written][column, 0] == a[i, : k.stop] @ b[: k.stop, j]
            seen[i, j] += depth
    return seen


def check_loads(run):
    """Each Matmul's loads bring all of its operands, and their bursts all of their bytes."""
    for command in run["commands"]:
        if command["unit"] == "matrix":
            for matrix, axis in ("a", "i"), ("b", "j"):
                loads = [run["commands"][index] for index in command["loads"]]
                brought = set().union(*(cells(x, axis) for x in loads if x["matrix"] == matrix))
                assert brought >= cells(command, axis)
    for index, command in enumerate(run["commands"]):
        if command["unit"] != "matrix" and command["end"]:
            matrix = command["matrix"]
            own = [burst for burst in run["bursts"] if burst["command"] == index]
            assert {burst["buffer"] for burst in own} == {matrix}
            moved = {byte for burst in own for byte in range(*burst["bytes"])}
            rows, columns = (command[axis] for axis in {"a": "ik", "b": "kj", "c": "ij"}[matrix])
            pitch, size = run["matrices"][matrix]["pitch"], 4 if matrix == "c" else 1
            assert moved >= {r * pitch + c * size for r in range(*rows) for c in range(*columns)}


def check_events(run):
    """No part does two things at once, and what one part does agrees with the others."""
    during = {}
    for track, events in run["events"].items():
        cycles = [at for event in events for at in range(event["start"], event["end"])]
        assert cycles == sorted(set(cycles)) and 0 <= cycles[0] <= cycles[-1] < run["window"]
        during[track] = {at: it for it in events for at in range(it["start"], it["end"])}
    assert len(during["phase"]) == len(during["firmware"]) == run["window"]
    assert run["fence"] - run["doorbell"] == run["cycles"]
    [rung] = (it["cycle"] for it in run["accesses"] if it["name"] == "doorbell")
    # A word takes two cycles from the port to its register.
    assert run["doorbell"] == rung + 2
    assert min(during["array"]) == run["firstMultiply"]
    assert {during["phase"][at]["kind"] for at in during["array"]} == {"multiply"}
    for at, phase in during["phase"].items():
        assert (phase["kind"] == "check") == (at >= run["fence"])
    for bus, unit in ("read", "load"), ("write", "store"):
        for at, event in during[bus].items():
            if (command := run["bursts"][event["of"]]["command"]) is not None:
                assert (during[unit][at]["kind"], during[unit][at]["of"]) == ("move", command)


def cells(region, axis):
    return {(at, k) for at in range(*region[axis]) for k in range(*region["k"])}


@pytest.mark.parametrize(
    ("shape", "dtypes"),
    [
        ((1, 1, 1), (np.int8, np.int8)),
        ((9, 7, 13), (np.uint8, np.int8)),
        ((33, 18, 10), (np.int8, np.uint8)),
        ((3, 1, 150), (np.uint8, np.uint8)),
        ((1, 70, 5), (np.int8, np.int8)),
    ],
)
def test_the_registers_hold_every_term_of_the_product(rng, shape, dtypes):
    a, b = operands(rng, *shape, dtypes)
    run = data_of(tm.explain(a, b, config="tiny").html)
    assert run["window"] == run["length"]
    assert (check_vectors(run, a, b) == shape[2]).all()
    check_loads(run)
    check_events(run)
    assert run["matrices"]["c"]["values"] == (a.astype(np.int64) @ b).tolist()
    assert run["matrices"]["c"]["plain"]["values"] == (a @ b).tolist()


@pytest.mark.parametrize("shape", [(140, 40, 30), (40, 24, 600)])
def test_a_long_run_gives_a_window_on_one_whole_element_and_the_whole_result(rng, shape):
    a, b = operands(rng, *shape)
    page = tm.explain(a, b, config="tiny")
    run = data_of(page.html)
    assert run["window"] < run["fence"] < run["length"]
    assert "window" in repr(page)
    seen = check_vectors(run, a, b)
    assert seen[0, 0] == shape[2] and seen.sum() < np.prod(shape)
    first_write = run["bursts"][run["events"]["write"][0]["of"]]
    assert first_write["bytes"][0] == 0 and first_write["end"] <= run["window"]
    check_loads(run)
    check_events(run)
    assert run["matrices"]["c"]["values"] == (a.astype(np.int64) @ b)[:128].tolist()


def test_the_story_is_that_of_an_ordinary_run(rng):
    a, b = operands(rng, 12, 9, 10)
    run = data_of(tm.explain(a, b, config=TINY).html)
    with tm.open("sim", config="tiny") as device, device.profile() as profile:
        device.matmul(a, b)
    assert run["cycles"] == profile.cycles
    assert sum(np.diff(burst["bytes"]) for burst in run["bursts"]) == (
        profile.bytes_read + profile.bytes_written
    )
    commands = run["commands"]
    doorbell, taken, *ending = (milestone["cycle"] for milestone in run["milestones"])
    order = [doorbell, taken, run["bursts"][0]["start"], commands[0]["start"]]
    order += [run["firstMultiply"], commands[-1]["end"], *ending]
    assert order == sorted(order)
    assert run["accesses"][0]["value"] == len(commands) == run["commandCount"]
    assert run["accesses"][0]["text"] == str(len(commands)) and not run["converted"]
    assert not any(re.search("`|see ", access["doc"]) for access in run["accesses"])

    for command in commands:
        decoded = decode(bytes.fromhex(command["record"])[::-1])
        assert type(decoded).__name__ == command["kind"]
        names = [field["name"] for field in run["layouts"][command["kind"]]]
        shown = dict(zip(names, command["values"], strict=True))
        if command["kind"] == "Matmul":
            assert int(shown["points"]) == decoded.points == np.diff(command["i"])
            assert int(shown["depth"]) == decoded.depth == np.diff(command["k"])

    def source(instruction):
        return text_of(run["sources"][instruction["file"]][instruction["line"] - 1])

    stores = [source(x) for x in run["instructions"] if x["text"].startswith("sw")]
    assert "turn.owner->take" in source(run["instructions"][0]) and "_RETIRE" in stores[-1]


def test_the_mac_is_quoted_from_the_real_sources():
    mac = data_of(tm.explain([[1]], [[1]], config="tiny").html)["mac"]
    amaranth = Path(array.__file__).read_text().splitlines()
    verilog = block(TINY).verilog.read_text().splitlines()
    listings = [(mac["amaranth"]["lines"], amaranth)]
    for rows, source in listings + [(rows, verilog) for rows in mac["verilog"]["rows"]]:
        assert [text_of(row).strip() for row in rows] == [
            source[row["number"] - 1].strip() for row in rows
        ]
    assert "activations[row] * weights[row]" in "".join(map(text_of, mac["amaranth"]["lines"]))
    third = "".join(map(text_of, mac["verilog"]["rows"][2]))
    assert "$signed(activation_2) * $signed(weight_2)" in third
    assert "= next_weight_2;" in third and "product_1" not in third


def test_whole_numbers_of_any_dtype_and_vectors_are_taken_and_the_page_says_how():
    run = data_of(tm.explain([200.0, 3.0], np.array([-5, 7], ">i8"), config="tiny").html)
    assert run["matrices"]["c"]["values"] == [[-979]]
    call = "\n".join(map(text_of, run["call"]))
    assert "a.astype(np.uint8)" in call and "b.reshape(2, 1)" in call
    assert run["converted"]


@pytest.mark.parametrize(
    "a", [np.float16([0.5, -6e4]), np.int16([-32768, 300]), np.uint64([7, 999])]
)
def test_the_advice_on_quantising_works(a):
    with pytest.raises(ValueError, match="Quantise") as refusal:
        tm.explain(a, [1, 1], config="tiny")
    quantised = eval(str(refusal.value).partition("as with ")[2], {"np": np, "a": a})
    assert quantised.tolist() == np.round(127.0 * np.float64(a) / abs(np.float64(a)).max()).tolist()


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([[0.5]], [[1]], "float64 values from 0.5 to 0.5.*Quantise"),
        ([[np.nan]], [[1]], "whole numbers.*255$"),
        ([[1, 1]], [[-1], [200]], "b holds int64 values from -1 to 200"),
        ([[2**64 - 1]], [[1]], "a holds uint64"),
        (np.ones((2, 2, 2)), [[1]], r"a has shape \(2, 2, 2\)"),
        (np.ones((0, 2)), [[1]], "not empty"),
        (3, [[1]], r"shape \(\)"),
        ([[1, 2]], [[1]], r"shapes \(1, 2\) and \(1, 1\)"),
        (np.ones(40_000, np.uint8), np.ones(40_000, np.uint8), "several submissions"),
    ],
)
def test_what_is_not_one_product_is_refused(a, b, message):
    with pytest.raises(ValueError, match=message):
        tm.explain(a, b, config="tiny")


def test_a_notebook_gets_the_page_in_a_frame_and_a_file_gets_it_whole(tmp_path):
    page = tm.explain([[2]], [[3]], config="tiny")
    frame = re.fullmatch(r'<iframe [^<]*srcdoc="([^"]*)"></iframe>', page._repr_html_())
    assert html.unescape(frame[1]) == page.html
    page.save(str(tmp_path / "page.html"))
    assert (tmp_path / "page.html").read_bytes().decode() == page.html
    assert not re.search(r"""(src|href)=["'](?!data:)""", page.html)


def test_the_command_takes_a_shape_and_shows_code_that_gives_the_same_numbers(cli, tmp_path):
    ran = cli("explain", "--shape", "3, 5x6", "--config", "tiny", "-o", tmp_path / "page.html")
    assert (ran.status, ran.err) == (0, "") and "3 x 5 x 6" in ran.out
    run, names = data_of((tmp_path / "page.html").read_text("utf-8")), {"np": np}
    exec("\n".join(map(text_of, run["call"][:-1])), names)
    assert [names[x].tolist() for x in "ab"] == [run["matrices"][x]["values"] for x in "ab"]
    exec(text_of(run["check"][0]), names | {"c": run["matrices"]["c"]["values"]})


def test_the_command_takes_files_whose_names_stay_text(cli, tmp_path):
    path = tmp_path / "<!--<script>$run é.npy"
    np.save(path, np.arange(4).reshape(2, 2))
    assert cli("explain", path, path, "--config", "tiny", "-o", tmp_path / "p.html").status == 0
    page = (tmp_path / "p.html").read_text("utf-8")
    assert "<!--" not in page and str(tmp_path) not in page
    assert text_of(data_of(page)["call"][0]) == f"a = np.load('{path.name}')"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "either two files or --shape"),
        (["a.npy"], 2, "either two"),
        (["both.npz:a"], 2, "either two"),
        (["a.tsv"], 2, "either two"),
        (["4x4x4"], 2, "write --shape 4x4x4"),
        (["a.npy", "a.npy", "--shape", "1,1,1"], 2, "either two"),
        (["--shape", "4,4,4", "--device", "model"], 2, "--device is for a model"),
        (["--shape", "4,4"], 1, "three sizes"),
        (["--shape", "4,0,4"], 1, "at least 1"),
        (["--shape", "9999999,9999999,9999999"], 1, "9999999"),
        (["a.npy", "missing.npy"], 1, "missing.npy"),
        (["a.npy", "a.npy"], 1, "cannot multiply"),
        (["a.npy", "a.npy", "-o", "a.npy"], 1, "is an operand"),
    ],
)
def test_a_failed_command_loses_nothing(cli, tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.ones((2, 3), np.int8))
    Path("page.html").write_text("the last page")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    ran = cli("explain", "-o", "page.html", *arguments)
    assert ran.status == status and message in ran.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
