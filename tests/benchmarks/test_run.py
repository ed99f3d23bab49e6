import pytest

from benchmarks import run
from benchmarks.targets import Target


def test_a_section_is_replaced_and_the_rest_is_kept():
    page = "a\n<!-- bench:x -->\nold\n<!-- /bench -->\nb\n<!-- bench:y -->\n<!-- /bench -->\n"
    assert run.replace_section(page, "x", r"new \1") == page.replace("old", r"new \1")
    with pytest.raises(ValueError, match="bench:z --> once"):
        run.replace_section(page, "z", "")


def test_a_missed_target_is_shown_as_missed():
    assert Target("w", 0.59, 0.6, "{:.0%}").cells() == ["w", "59%", "at least 60%", "**no**"]
    assert Target("w", 301, 300, "{}", at_least=False).cells()[-1] == "**no**"
    assert Target("w", 300, 300, "{}", at_least=False).cells()[-1] == "yes"
