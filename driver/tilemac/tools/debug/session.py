"""One run under the debugger: what has happened so far, and where to stop next."""

from collections.abc import Callable
from typing import NamedTuple

from tilemac_sim.debug.lockstep import Difference, LockStep
from tilemac_sim.debug.machine import Machine
from tilemac_sim.debug.rtl import RtlMachine
from tilemac_sim.probe.events import Job
from tilemac_sim.probe.timeline import command_of
from tilemac_spec.commands import COMMAND_BYTES, Command
from tilemac_spec.faults import Fault

from . import display


class Breakpoint(NamedTuple):
    """A reason to stop once a command has finished. `applies` takes its place and itself."""

    text: str
    applies: Callable[[int, Command], bool]


class Session:
    """Listens to a machine, and calls `pause` wherever the user should have a say."""

    def __init__(self, machine: Machine, *, lockstep: bool) -> None:
        self.machine = machine
        self.pause: Callable[[], None] = lambda: None
        self.breakpoints: dict[int, Breakpoint] = {}
        #: Commands to let finish before stopping, or None to run on.
        self.steps: int | None = 0
        #: The submission, its number from 1, and its finished commands in the order of finishing.
        self.job: Job | None = None
        self.submission = 0
        self.done: list[int] = []
        #: Whether there was a fault or a difference, and the first command's difference.
        self.failed = False
        self.difference: Difference | None = None
        #: Whether the model is still being compared, and in how many commands it has agreed.
        self.comparing, self.agreed = lockstep, 0
        self._lockstep: LockStep | None = None

    def started(self, job: Job) -> None:
        """As in Listener."""
        self.job, self.done = job, []
        self.submission += 1
        if self.comparing and isinstance(self.machine, RtlMachine):
            self._lockstep = LockStep(self.machine, job, self._lockstep)
            self.machine.settled = self._lockstep.settled
        if self.steps is not None:
            count = len(job.records) // COMMAND_BYTES
            self._say(f"submission {self.submission} starts: {count} commands at {job.address:#x}")
        if self.steps == 0:
            self.pause()

    def finished(self, place: int) -> None:
        """As in Listener."""
        assert self.job is not None
        self.done.append(place)
        command = command_of(self.job, place)
        hits = [
            n for n, stop in self.breakpoints.items() if command and stop.applies(place, command)
        ]
        if self._lockstep:
            self.difference = self._lockstep.verdict(place)
            self.agreed += self.difference is None
        differs = self.difference if self._lockstep else None
        for number in hits:
            print(f"Breakpoint {number}: {self.breakpoints[number].text}")
        if self.steps is not None or hits or differs:
            self._say(f"command {self.submission}:{place} finished: {display.command(command)}")
        if differs:
            self._differ(f"at command {self.submission}:{place}: {differs}")
            for name, block in (("RTL", differs.found), ("Model", differs.expected)):
                print(f"{name}: {display.matrix(block, whole=False, marked=differs.wrong)}")
        if self.steps:
            self.steps -= 1
        if self.steps == 0 or hits or differs:
            self.pause()

    def ended(self, fault: Fault | None) -> None:
        """As in Listener."""
        differs = self._lockstep.final_verdict(fault) if self._lockstep else None
        if fault:
            self.failed = True
            self._say(
                f"submission {self.submission} faulted: {fault.cause.name} at command "
                f"{fault.command}, address {fault.address:#x}"
            )
            if unfinished := sorted(self.machine.under_way()):
                print(f"Started and not finished: {', '.join(map(str, unfinished))}")
        if differs:
            self._differ(f"at the end of submission {self.submission}: {differs}")
        if fault or differs:
            self.pause()

    def _differ(self, text: str) -> None:
        """Report the first difference. Later ones would only follow from it."""
        assert self._lockstep is not None and isinstance(self.machine, RtlMachine)
        print(f"The RTL and the model first differ {text}.")
        if race := self._lockstep.race:
            print(f"The commands may be to blame, since {race}.")
        self.failed, self.comparing, self._lockstep = True, False, None
        self.machine.settled = lambda place: True

    def _say(self, text: str) -> None:
        transport = self.machine.transport
        print(f"[cycle {transport.now()}] {text}" if transport.measures_cycles else text)
