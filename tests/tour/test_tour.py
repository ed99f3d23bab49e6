"""The tour's commands and solutions, as far as they need no new gateware. slow.py has the rest."""

import pytest

from tests.tour.reader import CHAPTERS, TOUR, Clone, blocks


@pytest.mark.parametrize(
    "page", [TOUR / "README.md", *CHAPTERS[:8], CHAPTERS[10]], ids=lambda page: page.stem
)
def test_the_commands_print_what_the_page_quotes(page, tmp_path):
    Clone(tmp_path).follow(page)


@pytest.mark.parametrize(
    ("number", "complaint"),
    [(1, "RACE"), (2, "Mismatched"), (3, "Mismatched"), (4, "BAD_SUBMISSION")],
)
def test_an_exercise_fails_until_it_is_solved(number, complaint, tmp_path):
    Clone(tmp_path).solve(number, complaint)


def test_every_edit_still_fits_the_sources(tmp_path):
    clone = Clone(tmp_path)
    patches = sorted((TOUR / "solutions").glob("*.patch"))
    assert (len(patches), len(CHAPTERS)) == (6, 11)
    for patch in patches:
        clone.edit(patch.read_text(encoding="utf-8"))
    for chapter in CHAPTERS:
        [(diff, _)] = blocks(chapter, "diff")
        clone.edit(diff)
