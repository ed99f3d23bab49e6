"""The Python in the docs runs, their links lead somewhere, and their commands exist."""

import re
from pathlib import Path

import pytest
import typer

from tilemac.cli import app

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SNIPPET = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if SNIPPET.search(page.read_text())], ids=lambda page: page.name
)
def test_snippets_run(page, tmp_path, monkeypatch):
    """A page's snippets run in order, as one script in an empty folder."""
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(), {"__name__": "__main__"}
    for snippet in SNIPPET.finditer(text):
        lines_before = "\n" * text.count("\n", 0, snippet.start(1))
        exec(compile(lines_before + snippet[1], page, "exec"), names)


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def links(page):
    """Each link within the project, as a path and an anchor."""
    found = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def flags(command):
    """Those of a command, by the words that name it."""
    if hasattr(command, "list_commands"):
        return {
            f"{name} {words}".strip(): its
            for name in command.list_commands(None)
            for words, its in flags(command.get_command(None, name)).items()
        }
    names = (name for option in command.params for name in option.opts + option.secondary_opts)
    return {"": {name for name in names if name.startswith("-")}}


FLAGS = flags(typer.main.get_command(app))
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_links_lead_somewhere(page):
    assert [path for path, _ in links(page) if not path.exists()] == []
    # A heading that stands twice could lead to the wrong one.
    assert [
        (path.name, it) for path, it in links(page) if it and anchors(path).count(it) != 1
    ] == []


def test_the_readme_leads_to_every_page():
    assert set((ROOT / "docs").glob("*.md")) - {path for path, _ in links(PAGES[0])} == set()


@each_page
def test_the_commands_and_targets_that_a_page_names_exist(page):
    text = page.read_text().replace("\\\n", "")
    targets = re.findall(r"^([a-z][\w-]*):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    shell = "\n".join(re.findall(r"^```(?:sh|console)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL))

    def after(program):
        """The words that follow it in a quoted command, or on a line of a shell."""
        word = rf"{program} ([a-z][\w-]*)"
        return {*re.findall(f"`{word}", text), *re.findall(rf"(?m)^(?:\$ )?{word}", shell)}

    assert after("make") <= set(targets)
    assert after("tilemac") <= {words.split()[0] for words in FLAGS}
    for words, its in FLAGS.items():
        for rest in re.findall(rf"\btilemac {words} ([^`#\n]*)", text):
            assert set(re.findall(r"(?<!\S)--?[a-z][\w-]*", rest)) <= its, f"{words} {rest}"


def test_the_docs_name_every_flag():
    named = set(re.findall(r"--?[a-z][\w-]*", " ".join(page.read_text() for page in PAGES)))
    assert set().union(*FLAGS.values()) - named == set()
