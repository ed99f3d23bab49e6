"""The pytest plugin. pytest loads it in every project, so the fixtures do the importing."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ..runtime.device import Device
    from ..runtime.profiling.profile import Profile
    from .recording import Recorder

#: The recorder whose notes are kept if the test fails.
RECORDER: pytest.StashKey[Recorder] = pytest.StashKey()
_SEED: pytest.StashKey[int] = pytest.StashKey()
_UNCHECKED: pytest.StashKey[str] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    """The command-line options."""
    add = parser.getgroup("tilemac").addoption
    add("--tilemac-device", metavar="URI", help="The device. Default: $TILEMAC_DEVICE, or sim.")
    add("--tilemac-config", metavar="NAME", help="A preset, with any changes: tiny,rows=8,cols=8.")
    add("--tilemac-unit", metavar="FILE:FUNCTION", action="append", help="A custom unit.")
    add("--tilemac-seed", metavar="N", type=seed, help="Default: made from each test's name.")
    add(
        "--tilemac-artifacts",
        metavar="DIR",
        default="tilemac-failures",
        help="Where failed tests keep their evidence. Default: tilemac-failures.",
    )


def seed(text: str) -> int:
    """A seed from the command line. argparse puts this function's name in its message."""
    if not 0 <= int(text) < 1 << 64:
        raise ValueError(text)
    return int(text)


def _unit_targets(config: pytest.Config) -> list[str]:
    """Each `--tilemac-unit`, with a path that holds in any folder."""
    given = config.getoption("tilemac_unit") or []
    return [str(config.invocation_params.dir / Path(it.strip()).expanduser()) for it in given]


@pytest.fixture
def tilemac_seed(request: pytest.FixtureRequest) -> int:
    """The seed of the simulator's random stalls. Use it for the test's own data too."""
    value = request.config.getoption("tilemac_seed")
    if value is None:
        value = zlib.crc32(request.node.nodeid.encode(errors="replace"))
    request.node.stash[_SEED] = value
    return value


@pytest.fixture
def tilemac_device(request: pytest.FixtureRequest, tilemac_seed: int) -> Iterator[Device]:
    """A freshly opened device. If the test fails, what it ran there is kept for replay."""
    from ..compiler.vector.selection import require_unit
    from ..errors import TilemacError
    from ..runtime.opening import default_uri
    from ..transport import Uri
    from .config_text import config_with_units, load_units, parse_config
    from .recording import Recorder

    try:
        uri = Uri.parse(request.config.getoption("tilemac_device") or default_uri())
        if uri.scheme == "sim" and "stall" in uri.options:
            uri = Uri(uri.scheme, uri.target, {"seed": str(tilemac_seed), **uri.options})
        config = parse_config(request.config.getoption("tilemac_config"))
        units = load_units(_unit_targets(request.config))
        recorder = Recorder(str(uri), config_with_units(str(uri), config, units))
        with contextlib.ExitStack() as unless_all_are_there:
            unless_all_are_there.callback(recorder.device.close)
            for unit in units:
                require_unit(unit, recorder.device.config)
            unless_all_are_there.pop_all()
    except (ValueError, TilemacError) as error:
        raise pytest.fail.Exception(f"tilemac_device: {error}", pytrace=False) from None
    request.node.stash[RECORDER] = recorder
    with recorder.device as device:
        yield device


@pytest.fixture
def tilemac_cycle_budget(
    request: pytest.FixtureRequest, tilemac_device: Device
) -> Callable[[int], contextlib.AbstractContextManager[Profile]]:
    """`with tilemac_cycle_budget(cycles):` fails the test if the block takes more than that."""

    @contextlib.contextmanager
    def budget(cycles: int) -> Iterator[Profile]:
        with tilemac_device.profile() as profile:
            yield profile
        if not profile.bytes_read:
            pytest.fail("nothing ran on tilemac_device inside the cycle budget", pytrace=False)
        if profile.cycles is None:
            request.node.stash[_UNCHECKED] = f"{tilemac_device.uri} measures no cycles"
        elif profile.cycles > cycles:
            raise AssertionError(
                f"took {profile.cycles:,} cycles, which is over the budget of {cycles:,}: {profile}"
            )

    return budget


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Keep a failed test's evidence, and let no test pass on a budget that went unchecked."""
    report = yield
    if RECORDER not in item.stash:
        return report
    if report.when == "teardown":
        del item.stash[RECORDER]
    elif report.failed:
        from .evidence import keep

        folder = Path(item.config.getoption("tilemac_artifacts")).expanduser()
        folder = item.config.invocation_params.dir / folder
        used, units = item.stash.get(_SEED, None), _unit_targets(item.config)
        kept = keep(item.stash[RECORDER], folder, item.nodeid, used, units)
        report.sections.append(("tilemac", kept))
        item.user_properties.append(("tilemac", kept))
    elif report.when == "call" and report.passed and _UNCHECKED in item.stash:
        reason = f"all else passed, but the cycle budget is unchecked: {item.stash[_UNCHECKED]}"
        report.outcome = "skipped"
        report.longrepr = (str(item.path), (item.location[1] or 0) + 1, reason)
    return report
