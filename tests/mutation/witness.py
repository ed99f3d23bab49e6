"""A pytest plugin that writes down the first failure, and whether the code under test ever ran."""

import json
import os
from pathlib import Path

import hypothesis
import pytest

#: These say that the mutant is no program at all, which proves nothing about the tests.
_UNBUILT = {"BuildError", "ToolchainError", "ImportError", "SyntaxError", "NameError"}

# Any failing example will do, and shrinking it takes longer than finding it.
_PHASES = (hypothesis.Phase.explicit, hypothesis.Phase.generate)
hypothesis.settings.register_profile("mutants", phases=_PHASES, report_multiple_bugs=False)
hypothesis.settings.load_profile("mutants")


def pytest_exception_interact(node, call):
    error = call.excinfo.value
    ran = isinstance(node, pytest.Item) and not _is_unbuilt(error)
    reason = f"{type(error).__name__}: {error}".splitlines()[0]
    failure = {"test": node.nodeid, "ran": ran, "reason": reason}
    Path(os.environ["MUTANT_FAILURE"]).write_text(json.dumps(failure))


def _is_unbuilt(error):
    if error is None:
        return False
    named = any(kind.__name__ in _UNBUILT for kind in type(error).__mro__)
    return named or ": no test ran" in str(error) or _is_unbuilt(error.__context__)
