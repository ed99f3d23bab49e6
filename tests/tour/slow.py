"""The parts of the tour that rebuild the gateware or synthesise it: `make test-tour`."""

import pytest

from tests.tour.reader import CHAPTERS, TOUR, Clone, assert_quotes, blocks


@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda page: page.stem)
def test_a_chapter_and_its_change_do_what_it_says(chapter, tmp_path):
    clone = Clone(tmp_path)
    command = clone.follow(chapter)
    [(diff, quoted)] = blocks(chapter, "diff")
    assert quoted
    clone.edit(diff)
    assert_quotes(clone.run(command).stdout, quoted)


def test_the_exercise_in_gateware_fails_until_it_is_solved(tmp_path):
    Clone(tmp_path).solve(5, "Mismatched")


def test_git_takes_every_patch(tmp_path):
    clone = Clone(tmp_path)
    for patch in (TOUR / "solutions").glob("*.patch"):
        ran = clone.run(f"git apply docs/tour/solutions/{patch.name}")
        assert ran.returncode == 0, ran.stdout
