"""The planted faults still fit the sources, and the campaign can tell each fate from the others."""

import pytest

from tests.mutation import campaign
from tests.mutation.mutant import Mutant

SOURCE = "def double(n):\n    return 2 * n  # spare\n"
TESTS = """
from doubling import double

def test_right():
    assert double(3) == 6

def test_wrong():
    assert double(3) == 7
"""


@pytest.mark.parametrize("mutant", campaign.MUTANTS, ids=lambda mutant: mutant.name)
def test_a_fault_still_has_its_place_and_its_tests(mutant):
    faulty = mutant.source(campaign.ROOT)
    assert mutant.new != mutant.old
    if mutant.file.endswith(".py"):
        compile(faulty, mutant.file, "exec")
    for test in mutant.tests:
        file, _, name = test.partition("::")
        assert f"def {name.partition('[')[0]}" in (campaign.ROOT / file).read_text()


@pytest.fixture
def sandbox(tmp_path, empty_cache, monkeypatch):
    """A project of one function."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    files = {
        "pyproject.toml": "",
        "hw/doubling.py": SOURCE,
        "tests/__init__.py": "",
        "tests/test_it.py": TESTS,
        "tests/mutation/witness.py": (campaign.ROOT / "tests/mutation/witness.py").read_text(),
        **{f"{name}/empty": "" for name in ("firmware", "driver", "sim", "examples", "benchmarks")},
    }
    for name, text in files.items():
        (tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "project" / name).write_text(text)
    return campaign.Sandbox(tmp_path / "a sandbox", tmp_path / "project")


@pytest.mark.parametrize(
    ("old", "new", "test", "fate"),
    [
        ("2 * n", "3 * n", "test_right", "1 of 1 faults were caught"),
        ("spare", "other", "test_right", "SURVIVED"),
        ("4 * n", "3 * n", "test_right", "STALE"),
        ("2 * n", "2 * *", "test_right", "UNBUILT"),
        ("2 * n", "2 * m", "test_right", "UNBUILT"),
        ("2 * n", "3 * n", "test_absent", "UNBUILT"),
        ("2 * n", "3 * n", "test_wrong", "fails with no fault planted"),
    ],
)
def test_only_a_test_that_ran_and_otherwise_passes_catches(sandbox, capsys, old, new, test, fate):
    mutant = Mutant("a fault", "hw/doubling.py", old, new, (f"tests/test_it.py::{test}",))
    assert campaign.run([mutant], sandbox) == ("caught" in fate)
    assert fate in capsys.readouterr().out
