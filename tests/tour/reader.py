"""Follows the tour as a reader would, in a copy of the sources."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOUR = ROOT / "docs" / "tour"
CHAPTERS = sorted(TOUR.glob("[0-9]*.md"))
PACKAGES = ("hw", "firmware", "driver", "sim")
PROGRAMS = {"python": [sys.executable], "tilemac": [sys.executable, "-m", "tilemac"]}


def blocks(page, language):
    """Each fenced block in this language, with the output that the page quotes right after it."""
    pattern = rf"^```{language}\n((?:(?!```).*\n)*)```\n(?:\n```text\n((?:(?!```).*\n)*))?"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.MULTILINE)


def assert_quotes(output, quoted):
    """The quoted lines are in the output, in order, however spaced. Three dots skip anything."""
    rest = " ".join(output.split())
    for part in filter(str.strip, re.split(r"\.\.\.|\n", quoted)):
        _, found, rest = rest.partition(" ".join(part.split()))
        assert found, f"{part!r} is missing from:\n{output}"


class Clone:
    def __init__(self, folder):
        self.folder = folder
        for name in (*PACKAGES, "docs/tour"):
            shutil.copytree(ROOT / name, folder / name)

    def run(self, command):
        program, *arguments = shlex.split(command)
        path = os.pathsep.join(str(self.folder / name) for name in PACKAGES)
        return subprocess.run(
            [*PROGRAMS.get(program, [program]), *arguments],
            cwd=self.folder,
            # Git must not take a repository round the copy for the one to patch.
            env=os.environ | {"PYTHONPATH": path, "GIT_DIR": str(self.folder / "none")},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=850,
        )

    def follow(self, page):
        """Run a page's commands, check what it quotes, and return the last command."""
        for commands, quoted in blocks(page, "sh"):
            for command in commands.splitlines():
                ran = self.run(command)
                assert ran.returncode == 0, ran.stdout
            assert_quotes(ran.stdout, quoted)
        return command

    def edit(self, diff):
        """Apply a patch, or a chapter's diff, which has no line numbers."""
        for name, body in re.findall(r"^--- (?:a/)?(.*)\n((?:(?!--- ).*\n)*)", diff, re.MULTILINE):
            path = self.folder / name
            text = path.read_text(encoding="utf-8")
            hunks = re.split(r"^(?:@@|\+\+\+ ).*\n", body, flags=re.MULTILINE)
            for hunk in filter(None, hunks):
                lines = hunk.splitlines(keepends=True)
                old, new = ("".join(x[1:] for x in lines if x[0] != sign) for sign in "+-")
                assert text.count(old) == 1, f"{name} no longer has just one of:\n{old}"
                text = text.replace(old, new)
            path.write_text(text, encoding="utf-8")

    def solve(self, number, complaint):
        """An exercise's check fails for the right reason, and passes with the solution."""
        command = f"python docs/tour/code/exercise_{number}.py"
        assert f"`{command}`" in (TOUR / "exercises.md").read_text(encoding="utf-8")
        before = self.run(command)
        assert before.returncode != 0 and complaint in before.stdout, before.stdout
        self.edit((TOUR / "solutions" / f"exercise_{number}.patch").read_text(encoding="utf-8"))
        after = self.run(command)
        assert after.returncode == 0 and after.stdout.endswith("solved\n"), after.stdout
