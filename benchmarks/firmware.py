"""`make bench-firmware`: the cycles that the firmware adds to a job, into docs/programming.md."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from tilemac.driver import Context, Driver
from tilemac.transport import connect
from tilemac_spec.commands import Fill, Scratchpad
from tilemac_spec.config import PRESETS
from tilemac_spec.encoding import encode

from .run import markdown, write_section

PAGE = Path(__file__).parents[1] / "docs" / "programming.md"
_JOB = encode([Fill(target=Scratchpad.WEIGHT, local=0, length=1)])
_JOBS = 1000
#: Each poll of the counters runs the clock. So many let the firmware fall asleep.
_IDLE_POLLS = 20


def cycles(driver: Driver, contexts: Iterable[Context], *, wait: bool, idle: bool = False) -> str:
    """The mean for a job, with the contexts in turn. If each is waited for, less the engine's."""
    jobs = [(context, context.load(_JOB)) for context in contexts]
    jobs[-1][0].submit(jobs[-1][1], []).wait()
    before = driver.counters()
    for context, commands in itertools.islice(itertools.cycle(jobs), _JOBS):
        for _ in range(_IDLE_POLLS * idle):
            driver.counters()
        fence = context.submit(commands, [])
        if wait:
            fence.wait()
    for context, _ in jobs:
        context.synchronize()
    spent = {name: count - before[name] for name, count in driver.counters().items()}
    return f"{(spent['cycles'] - wait * spent['engine_cycles']) / _JOBS:.0f}"


def main() -> None:
    with Driver(connect("sim?latency=1", PRESETS["tiny"])) as driver:
        one, both = [driver.context], [driver.context, driver.open_context(1 << 16)]
        rows = {
            "a lone job": cycles(driver, one, wait=True, idle=True),
            "the same straight after a fence": cycles(driver, one, wait=True),
            "the same from another context": cycles(driver, both, wait=True, idle=True),
            "each job of a stream": cycles(driver, one, wait=False),
            "the same, if contexts take turns": cycles(driver, both, wait=False),
        }
    with Driver(connect("sim?board=tang-primer-20k")) as driver:
        compact = cycles(driver, [driver.context], wait=True, idle=True)
    rows["a lone job on `sim?board=tang-primer-20k`, with its compact engine"] = compact
    print(table := markdown(["Case", "Cycles"], rows.items()))
    write_section(PAGE, "firmware", table)


if __name__ == "__main__":
    main()
