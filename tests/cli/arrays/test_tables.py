"""CSV files give the numbers of a clean one, or a message that names the cause."""

from pathlib import Path

import numpy as np
import pytest

from tilemac.cli.arrays import tables
from tilemac.cli.arrays.reading import read_array

TABLE = np.array([[5.1, -3.5, 1], [0.25, 2e-3, 1200]])
CLEAN = "5.1,-3.5,1\n0.25,0.002,1200\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "no last newline": CLEAN.strip(),
    "Windows": CLEAN.replace("\n", "\r\n"),
    "old Macintosh": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": "  " + CLEAN.replace(",", "   "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": '"5,1","-3,5",1\n"0,25","0,002",1200\n',
    "separator line": "sep=;\n" + EUROPEAN,
    "heading": '\ufeff"length, cm",x2,größe\n' + CLEAN,
    "title": "Samples of 2024,,\n,,\na,b,c\n" + CLEAN,
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n,,\n \n"),
    "empty columns": ",a,b,c,\n,5.1,-3.5,1,\n,0.25,0.002,1200,\n",
    "empty first column": ",5.1,-3.5,1\n,0.25,0.002,1200\n",
    "pandas": ",0,1,2\n0,5.1,-3.5,1\n1,0.25,0.002,1200\n",
    "R": '"","a","b","c"\n"one",5.1,-3.5,1\n"two",0.25,0.002,1200\n',
    "savetxt": "# 2 3\n5.1e+00 -3.5e+00 1.0e+00\n2.5E-01 2e-03 1.2e+03\n# the end, at last\n",
    "typeset minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
}


def read(text, encoding="utf-8"):
    Path("t.csv").write_bytes(text.encode(encoding))
    return read_array(Path("t.csv"))


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_as_people_save_it(text):
    np.testing.assert_array_equal(read(text), TABLE, strict=True)


def test_a_heading_in_a_legacy_encoding_is_skipped_and_noted(capsys):
    assert np.array_equal(read("größe;b;c\n" + EUROPEAN, "cp1252"), TABLE)
    assert "t.csv: the numbers begin on line 2" in capsys.readouterr().err


def test_integers_keep_every_digit():
    np.testing.assert_array_equal(read(f"{2**62 + 1}\n-7\n"), [[2**62 + 1], [-7]], strict=True)


def test_what_may_be_the_heading_of_pandas_is_kept_with_a_warning(capsys):
    assert read("0,1,2\n3,4,5\n").tolist() == [[0, 1, 2], [3, 4, 5]]
    assert "warning: t.csv: line 1 counts up from 0" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3\n\n4,,6\n", "line 3, column 2: the cell is empty"),
        (",2,3\n4,5,6\n", "line 2: it has 3 cells, and line 1 has 2"),
        ("a,b\n,2\n,5\n", "line 2, column 1: the cell is empty"),
        (",a\n\n1,\n", "line 3: it has a label and no number"),
        ("1,2\nSource: ours\n", "line 2: it has 1 cells, and line 1 has 2"),
        ("1,2,3\n4,5\n", "line 2: it has 2 cells, and line 1 has 3"),
        ("1,2\n4,5,6\n", "line 2: it has 3 cells, and line 1 has 2"),
        ("a,b,c\n1,2,\n4,5,\n", "line 2: it has 2 cells, and line 1 has 3"),
        ("x\n1,5\n2,5\n", "line 2: it has 2 cells, and line 1 has 1"),
        ("5.1,3.5,setosa\n", "line 1, column 3: 'setosa' is not a number"),
        ("1,2\nTotal,2\n", "line 2, column 1: 'Total' is not a number"),
        ("#N/A,#DIV/0!\n1,2\n", "line 1, column 1: '#N/A' is not a number"),
        ("5%,$3\n1,2\n", "line 1, column 1: '5%' is not a number"),
        ("1_000,2\n", "'1_000' is not a number"),
        ('"1,234",5\n', "column 1: '1,234' may have a decimal mark or a thousands separator"),
        ("1.234;5\n", "column 1: '1.234' may have a decimal mark or a thousands separator"),
        ('"1,234",0.5\n', "with a point .* and with a comma"),
        ("a,b\n", "has no row of numbers"),
    ],
)
def test_what_is_missing_or_ambiguous_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_utf_16_is_named():
    with pytest.raises(ValueError, match="if it is UTF-16, save it as CSV UTF-8"):
        read(CLEAN, "utf-16")


def test_the_limit_on_text(monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(ValueError, match="has 27 bytes, and the limit for text is 10"):
        read(CLEAN)
