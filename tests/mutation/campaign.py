"""Plants each fault in a copy of the sources and runs the tests: `make mutate`."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import NamedTuple

from tests.mutation import gateware, hls, link, models, simulator, software
from tests.mutation.mutant import StalePattern
from tilemac_build import BuildError, cache, process, tools

ROOT = Path(__file__).parents[2]
MUTANTS = [it for part in (gateware, hls, link, models, simulator, software) for it in part.MUTANTS]
_PACKAGES = ("hw", "firmware", "driver", "sim")
_PYTEST = (sys.executable, "-m", "pytest", "-x", "--tb=no", "-p", "tests.mutation.witness")


class Failure(NamedTuple):
    """The first test to fail. It never `ran` the code if that did not build or import."""

    test: str
    ran: bool
    reason: str


class Sandbox:
    """A copy of the sources, with a cache of its own that borrows the user's finished builds."""

    def __init__(self, folder, sources=ROOT):
        self._folder, self._clean = folder, folder / "clean"
        for name in (*_PACKAGES, "tests", "examples", "benchmarks"):
            shutil.copytree(sources / name, self._clean / name)
        shutil.copy(sources / "pyproject.toml", self._clean)
        builds = folder / "cache" / "builds"
        builds.mkdir(parents=True)
        for entry in cache.entries():
            if entry.intact:
                (builds / entry.path.name).symlink_to(entry.path)
        self._env = {
            "PATH": tools.search_path(),
            "TILEMAC_CACHE": str(builds.parent),
            "ZIG_GLOBAL_CACHE_DIR": tools.zig().env["ZIG_GLOBAL_CACHE_DIR"],
            "ZIG_LOCAL_CACHE_DIR": str(folder / "zig"),
            "COCOTB_MAX_FAILURES": "1",
        }

    def first_failure(self, tests, mutant=None):
        """Run `tests` on a new copy, with `mutant` in it. Returns the first Failure, or None."""
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            root = shutil.copytree(self._clean, Path(folder, "sources"))
            if mutant:
                mutant.plant(root)
            failure = Path(folder, "failure.json")
            path = os.pathsep.join(str(root / name) for name in _PACKAGES)
            env = self._env | {"PYTHONPATH": path, "MUTANT_FAILURE": str(failure)}
            try:
                process.run([*_PYTEST, *tests], what="pytest", cwd=root, env=env)
            except BuildError as error:
                if failure.exists():
                    return Failure(**json.loads(failure.read_text()))
                return Failure("pytest", ran=False, reason=str(error))
        return None


def judge(mutant, sandbox):
    """The mutant's fate, the tests that decided it, and the reason."""
    try:
        # Given them all at once, pytest would choose the order.
        for test in mutant.tests:
            if failure := sandbox.first_failure([test], mutant):
                return "caught" if failure.ran else "UNBUILT", failure.test, failure.reason
    except StalePattern as error:
        return "STALE", "no test was run", str(error)
    return "SURVIVED", " ".join(mutant.tests), "they all pass"


def run(mutants, sandbox, jobs=1):
    """Print each mutant's fate. True if each was caught, by a test that passes without it."""
    catchers = []
    with ThreadPool(jobs) as pool:
        fates = pool.imap_unordered(lambda mutant: (mutant, *judge(mutant, sandbox)), mutants)
        for mutant, fate, test, reason in fates:
            print(f"{fate:9}{mutant.name}\n{'':9}{test}\n{'':9}{reason[:200]}", flush=True)
            if fate == "caught":
                catchers.append(test)
        tests = sorted(set(catchers))
        controls = [tests[share::jobs] for share in range(min(jobs, len(tests)))]
        failures = list(filter(None, pool.imap(sandbox.first_failure, controls)))

    for failure in failures:
        print(f"Nothing is proved: {failure.test} fails with no fault planted.\n{failure.reason}")
    if not failures:
        print(f"{len(catchers)} of {len(mutants)} faults were caught, by tests that otherwise pass")
    return len(catchers) == len(mutants) and not failures


def main():
    parser = argparse.ArgumentParser(description="Check that the tests catch planted faults.")
    parser.add_argument("words", nargs="*", help="only the faults with one of these in their name")
    parser.add_argument("--jobs", type=int, default=process.cores(), help="copies to test at once")
    arguments = parser.parse_args()
    chosen = [m for m in MUTANTS if any(word in m.name for word in arguments.words or [""])]
    if not chosen:
        parser.error(f"no fault has any of {arguments.words} in its name")
    with tempfile.TemporaryDirectory(prefix="mutants-", ignore_cleanup_errors=True) as folder:
        return 0 if run(chosen, Sandbox(Path(folder)), max(1, arguments.jobs)) else 1


if __name__ == "__main__":
    sys.exit(main())
