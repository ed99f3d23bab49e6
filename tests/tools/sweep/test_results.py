"""The files that a sweep writes, and how it ranks Configs."""

import csv
import io
from xml.etree import ElementTree

import pytest

from tilemac.tools.sweep import plot, table
from tilemac.tools.sweep.journal import Journal


def point(config, cycles, luts, *, fits=True, mhz=100, workload="w", error=""):
    figures = {"cycles": cycles, "luts": luts, "fits": fits, "fmax_mhz": mhz, "error": error}
    return {"config": config, "workload": workload} | figures


def written(rows):
    text = table.as_csv(rows, table.standings(rows), "board").decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_the_front_and_the_order():
    rows = [
        point("small", 500, 10),
        point("small", 400, 10),
        point("wasteful", 900, 11),
        point("twin", 900, 10),
        point("slow clock", 200, 30, mhz=25),
        point("quick", 300, 20),
        point("huge", 100, 15, fits=False),
        point("broken", 1, 1),
        point("broken", 1, 1, error="failed"),
    ]
    assert [(one.config, one.microseconds, one.pareto) for one in table.standings(rows)] == [
        ("huge", 1, False),
        ("quick", 3, True),
        ("slow clock", 8, False),
        ("small", 9, True),
        ("twin", 9, True),
        ("wasteful", 9, False),
    ]


def test_version_1_of_the_csv():
    rows = [point("tiny", 150, 10)]
    header, line = table.as_csv(rows, table.standings(rows), "b").decode().splitlines()
    assert header.replace('"', "").startswith(
        "\ufeffversion,config,workload,board,cycles,cycles_source,format,host_operators,luts,"
        "flip_flops,multipliers,block_rams,area_source,fits,fmax_mhz,fmax_source,microseconds,pareto,error,"
        "rows,cols,"
    )
    assert line.startswith('1,"tiny","w","b",150,"","","",10,"","","","",1,100,"",1.5,1,"",')


@pytest.mark.parametrize(
    "name", ["=1+1", "+1", "-2", "@SUM(A1)", "\t=1", " =1", "007", "1e5", "3-1", "True", "SEPT2"]
)
def test_a_name_that_a_spreadsheet_would_read_stays_text(name):
    [row] = written([point(name, 1, 1, workload=name, error=name)])
    assert row["config"] == row["workload"] == row["error"] == f"'{name}"


@pytest.mark.parametrize("name", ["tiny,rows=8", "64x64x64", 'a "b"', "réseau", "marginal,cols=2"])
def test_other_names_are_left_alone(name):
    assert written([point(name, 1, 1)])[0]["config"] == name


def test_no_formula_starts_after_another_separator():
    [row] = written([point("a;=1+1", 1, 1, error="first\n=2")])
    assert (row["config"], row["error"]) == ("a;'=1+1", "first =2")


def test_the_plot_shows_the_fronts_names_as_they_are():
    name = r"<b>$\oops$ & co"
    ranked = table.standings([point(name, 100, 10), point("worse", 200, 20)])
    image = ElementTree.fromstring(plot.pareto_plot(ranked, board="b", sources="area: estimate"))
    texts = {text.strip() for text in image.itertext()}
    assert {f"1: {name}", "area: estimate", "Pareto front"} <= texts
    assert not any("worse" in text for text in texts)


def test_version_1_of_the_journal_survives_a_torn_line(tmp_path):
    path = tmp_path / "journal.jsonl"
    path.write_bytes(
        b'{"version": 1, "key": "a", "figures": {"cycles": 5}}\n'
        b'{"version": 1, "key": "b", "figures": {"error": "no"}}\n'
        b'{"version": 2, "key": "c", "figures": {}}\n'
        b'{"version": 1, "key": "d", "fig'
    )
    Journal(path).add("e", {"cycles": 7})
    journal = Journal(path)
    assert journal.found == {"a": {"cycles": 5}, "b": {"error": "no"}, "e": {"cycles": 7}}
    assert [key for key in "abcde" if journal.succeeded(key)] == ["a", "e"]
