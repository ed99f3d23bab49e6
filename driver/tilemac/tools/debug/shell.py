"""The debugger's commands. Each `do_` method is one, and its docstring is its help."""

import inspect
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tilemac_fw.image import Image
from tilemac_sim.debug.rtl import RtlMachine
from tilemac_sim.model import accesses
from tilemac_sim.model.accesses import Space
from tilemac_sim.model.grid import Grid
from tilemac_sim.probe.events import Job
from tilemac_sim.probe.timeline import Timeline, command_of
from tilemac_spec.commands import COMMAND_BYTES, Command
from tilemac_spec.encoding import COMMANDS

from ...compiler.assembly import slot_of
from ...transport.uri import integer
from . import display
from .session import Breakpoint, Session

_SHORT = {"s": "step", "c": "continue", "b": "break", "p": "print", "l": "list", "q": "quit"}
_KINDS = {kind.__name__.lower(): kind for kind in COMMANDS.values()}
#: What `print` takes: the space, and the type of its values.
_PLACES = {
    "activations": (Space.ACTIVATION, "i1"),
    "weights": (Space.WEIGHT, "i1"),
    "parameters": (Space.PARAMETER, "<i4"),
    "parameters8": (Space.PARAMETER, "i1"),
    "accumulators": (Space.ACCUMULATORS, "<i4"),
    "memory": (Space.MEMORY, "i1"),
    "memory32": (Space.MEMORY, "<i4"),
}
_MOST_PRINTED = 1 << 20


class Line(NamedTuple):
    """One command. A mistake ends the run if it has a `source`, which a typed one has not."""

    text: str
    source: str = ""


class Quit(Exception):
    """The user wants no more."""


class Shell:
    """Takes commands whenever the session pauses. Once they run out, the run goes on to its end."""

    def __init__(
        self, session: Session, lines: Iterator[Line], firmware: tuple[Timeline, Image] | None
    ) -> None:
        self._session, self._machine = session, session.machine
        self._lines, self._firmware = lines, firmware
        self._numbers = itertools.count(1)
        self._paused = False

    def pause(self) -> None:
        """Obey commands until one lets the device go on."""
        self._paused = True
        try:
            while self._paused and (line := next(self._lines, None)):
                try:
                    self._obey(line.text)
                except ValueError as error:
                    if line.source:
                        raise ValueError(f"{line.source}: {error}") from None
                    print(f"error: {error}")
        except BaseException:
            # Closing the device takes cycles too, and nothing should stop in those.
            self._machine.detach()
            raise
        if self._paused:
            self._session.steps = None
            self._session.breakpoints.clear()

    def linger(self) -> None:
        """After the run, obey all that is left. The memories are still there to be looked at."""
        self.pause()
        while not self._paused:
            print("There is nothing more to run; `quit` leaves.")
            self.pause()

    def _obey(self, text: str) -> None:
        if words := text.partition("#")[0].split():
            name = _SHORT.get(words[0].lower(), words[0].lower())
            if (action := getattr(self, f"do_{name}", None)) is None:
                raise ValueError(f"there is no command {words[0]!r}; `help` lists them")
            if len(words) - 1 > len(inspect.signature(action).parameters):
                raise ValueError(f"too many words; write {action.__doc__.partition(': ')[0]}")
            action(*words[1:])

    def do_step(self, count: str = "1") -> None:
        """step [COUNT]: run until one more command has finished, or COUNT more."""
        self._session.steps, self._paused = _number(count, "COUNT", low=1), False

    def do_continue(self) -> None:
        """continue: run to a breakpoint, a fault, a difference or the end."""
        self._session.steps, self._paused = None, False

    def do_break(self, where: str = "") -> None:
        """break [N | SUBMISSION:N | KIND]: stop after command N or any KIND; alone, list them."""
        session = self._session
        if not where:
            listed = [f"{number}: {stop.text}" for number, stop in session.breakpoints.items()]
            print("\n".join(listed) or "There are no breakpoints.")
        elif kind := _KINDS.get(where.lower()):
            self._add(f"any {kind.__name__}", lambda _, command: type(command) is kind)
        elif not where[0].isdigit():
            raise ValueError(f"{where!r} is neither a number nor one of {', '.join(_KINDS)}")
        else:
            first, colon, last = where.rpartition(":")
            wanted = _number(first, "SUBMISSION", low=1) if colon else 0
            place = _number(last, "N")
            self._add(
                f"command {where}",
                lambda finished, _: finished == place and wanted in (0, session.submission),
            )

    def do_watch(self, address: str = "", length: str = "1") -> None:
        """watch ADDRESS [BYTES]: stop after a command that reads or writes this device memory."""
        watched = Grid(_number(address, "ADDRESS"), _number(length, "BYTES", low=1))

        def touches(_: int, command: Command) -> bool:
            touched = accesses.of(command, self._machine.config, self._job.bindings)
            grids = [access.grid for access in touched if access.space is Space.MEMORY]
            return any(grid.first_shared(watched) is not None for grid in grids)

        self._add(f"memory {watched.low:#x} to {watched.high - 1:#x}", touches)

    def do_delete(self, number: str = "") -> None:
        """delete [NUMBER]: remove a breakpoint, or all of them."""
        if not number:
            self._session.breakpoints.clear()
        elif self._session.breakpoints.pop(_number(number, "NUMBER"), None) is None:
            raise ValueError(f"there is no breakpoint {number}")

    def do_list(self, first: str = "", count: str = "20") -> None:
        """list [FIRST [COUNT]]: show the submission's buffers, and its commands' states."""
        job, done, running = self._job, set(self._session.done), self._machine.under_way()
        places = range(len(job.records) // COMMAND_BYTES)
        start = _number(first, "FIRST") if first else max(0, min({*places} - done or {0}) - 5)
        if start not in places:
            raise ValueError(f"the submission has commands 0 to {len(places) - 1}, not {start}")
        commands = [command_of(job, place) for place in places]
        slots = sorted({slot for c in commands if c and (slot := slot_of(c)) is not None})
        print(", ".join(f"slot {slot} at {job.bindings[slot]:#x}" for slot in slots) or "no slots")
        for place in places[start : start + _number(count, "COUNT", low=1)]:
            state = "finished" if place in done else "running" if place in running else ""
            print(f"{place:>5}  {state:8}  {display.command(commands[place])}")

    def do_print(
        self,
        place: str = "",
        start: str = "0",
        rows: str = "8",
        columns: str = "",
        stride: str = "",
    ) -> None:
        """print [PLACE [START [ROWS [COLUMNS [STRIDE]]]]]: show what the last command wrote, or
        a matrix from activations, weights, parameters, parameters8, accumulators, memory or
        memory32.
        """
        config, done = self._machine.config, self._session.done
        if not place:
            if not done or (command := command_of(self._job, done[-1])) is None:
                raise ValueError("no command has finished yet; `step`, or name a place to print")
            blocks = self._machine.written(self._job, command)
            shown = [display.matrix(block, whole=False) for block in blocks]
            print("\n".join(shown) or f"A {type(command).__name__} writes nothing.")
            return
        if place.lower() not in _PLACES:
            raise ValueError(f"{place!r} is not one of {', '.join(_PLACES)}")
        space, dtype = _PLACES[place.lower()]
        usual = config.rows if space is Space.ACTIVATION else config.cols
        across = _number(columns, "COLUMNS", low=1) if columns else usual
        down = _number(rows, "ROWS", low=1)
        if down * across > _MOST_PRINTED:
            raise ValueError(f"{down} x {across} values are too many to print")
        width = 1 if space is Space.ACCUMULATORS else across * int(dtype[-1])
        grid = Grid(_number(start, "START"), width, (down, _number(stride or str(width), "STRIDE")))
        block = self._machine.snapshot(space, grid, dtype)
        print(display.matrix(block._replace(values=block.values[:, :across])))

    def do_signal(self, pattern: str = "*") -> None:
        """signal [PATTERN]: show the RTL's signals whose names fit, such as *.column_0.weight_*."""
        if not isinstance(self._machine, RtlMachine):
            raise ValueError("the model has no signals; use --device sim")
        for name in self._machine.transport.names(pattern):
            print(f"{name} = {self._machine.transport.peek(name):#x}")

    def do_firmware(self, count: str = "20") -> None:
        """firmware [COUNT | all]: show the control core's last instructions, with their C lines."""
        if self._firmware is None:
            raise ValueError("the model runs no firmware; use --device sim")
        timeline, image = self._firmware
        first = 0 if count.lower() == "all" else -_number(count, "COUNT", low=1)
        print("\n".join(display.instructions(timeline.fetches()[first:], image)))
        if timeline.full_at:
            print(f"The record was full at cycle {timeline.full_at}, so later ones may be missing.")

    def do_help(self) -> None:
        """help: list the commands."""
        for name, action in vars(Shell).items():
            if name.startswith("do_"):
                usage, _, meaning = " ".join(action.__doc__.split()).partition(": ")
                print(f"{usage}\n    {meaning}")

    def do_quit(self) -> None:
        """quit: leave at once."""
        raise Quit

    @property
    def _job(self) -> Job:
        if self._session.job is None:
            raise ValueError("the device has had no submission")
        return self._session.job

    def _add(self, text: str, applies: Callable[[int, Command], bool]) -> None:
        number = next(self._numbers)
        self._session.breakpoints[number] = Breakpoint(text, applies)
        print(f"Breakpoint {number} is set: {text}")


def _number(text: str, name: str, low: int = 0) -> int:
    try:
        return integer(low, (1 << 32) - 1)(text)
    except ValueError as error:
        raise ValueError(f"{name} must be {error}, not {text!r}") from None
