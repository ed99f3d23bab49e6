"""The firmware's protocol, emulated over the model's engine. No firmware runs here."""

import contextlib
import itertools
import signal
import threading
from collections import Counter
from collections.abc import Iterator

from tilemac_spec.config import Config
from tilemac_spec.faults import Cause, Fault
from tilemac_spec.mailbox import (
    ENTRY_BYTES,
    FIRMWARE_VERSION,
    LOG_RECORDS,
    MAILBOX,
    RECORD_BYTES,
    RING_BYTES,
    Entry,
    Log,
    Record,
    Request,
    window_from_words,
)
from tilemac_spec.memory import WINDOWS
from tilemac_spec.registers import HOST, OVERLAP, POSITION_BITS, Status

from .engine import Engine, Outcome, Submission
from .overlap import fetch_races, load_races


@contextlib.contextmanager
def _ctrl_c_deferred(wanted: bool) -> Iterator[list[int]]:
    """A list that gains the signal, which is then delivered as the block ends."""
    heard: list[int] = []
    handler = signal.getsignal(signal.SIGINT)
    if not (wanted and callable(handler) and threading.current_thread() is threading.main_thread()):
        yield heard
        return
    try:
        signal.signal(signal.SIGINT, lambda number, _: heard.append(number))
        yield heard
    finally:
        signal.signal(signal.SIGINT, handler)
        if heard:
            signal.raise_signal(signal.SIGINT)


class EmulatedFirmware:
    """Serves the rings that it finds in `words`: the host's registers and RAM, by address."""

    def __init__(self, config: Config, engine: Engine, words: dict[int, int]) -> None:
        self._engine, self._words = engine, words
        self._contexts = range(config.contexts)
        self._windows = [[window_from_words(0, 0)] * WINDOWS for _ in self._contexts]
        self._turn = 0
        #: A job that Ctrl-C stopped between two commands. Starting it again could repeat a change.
        self._paused: Submission | None = None
        #: The job that each context finished last, and whether another entry was waiting then.
        self._before: dict[int, tuple[Submission, bool]] = {}
        self.counters: Counter[str] = Counter()
        #: Why the job in the ring entry at each address raced.
        self.remarks: dict[int, str] = {}

    def start(self) -> None:
        """Do what the firmware does before it is ready."""
        self._paused = None
        self._before.clear()
        self._words[MAILBOX["firmware_version"].host] = FIRMWARE_VERSION
        self._log(Log.STARTED, FIRMWARE_VERSION, self._words[MAILBOX["watchdog"].host])
        self._words[HOST["status"].address] |= (Status.READY | Status.ASSISTED).value
        self._notify()

    def serve(self) -> None:
        """Finish one entry of the next context that has any."""
        words = self._words
        for context in (*self._contexts[self._turn :], *self._contexts[: self._turn]):
            head = words[HOST["head"].of(context)]
            if head != words[HOST["doorbell"].of(context)]:
                self._turn = context
                # A debugger has its own use for Ctrl-C.
                with _ctrl_c_deferred(not self._engine.follower) as heard:
                    address = MAILBOX["rings"].host + context * RING_BYTES + head % RING_BYTES
                    self._answer(context, address, heard)
                    if not self._paused:
                        head = (head + ENTRY_BYTES) % (1 << POSITION_BITS)
                        words[HOST["head"].of(context)] = words[HOST["fence"].of(context)] = head
                        self._turn = context + 1
                        self._notify()
                return

    def _answer(self, context: int, address: int, heard: list[int]) -> None:
        entry = Entry(*(self._words[address + at] for at in range(0, ENTRY_BYTES, 4)))
        self.remarks.pop(address, None)
        fault, job, self._paused = None, self._paused, None
        if entry.is_job():
            windows = self._windows[context]
            job = job or self._engine.begin(entry.first, entry.commands, entry.second, windows)
            if any(heard for _ in job):
                self._paused = job
                return
            self._check_overlap(context, entry, job)
            fault = self._report(job.outcome, address)
        elif 0 <= (index := entry.request - Request.WINDOW) < WINDOWS:
            self._windows[context][index] = window_from_words(entry.first, entry.second)
            self._log(Log.WINDOW, context, index)
        elif entry.request != Request.TIMESTAMP:
            fault = Fault(Cause.BAD_SUBMISSION, 0, entry.first)
        if not job:
            self._before.pop(context, None)
        if fault:
            self._put(address, Entry(entry.request, fault.command, fault.address, fault.cause))
            self._log(Log.FAULT, context, fault.cause)

    def _check_overlap(self, context: int, entry: Entry, job: Submission) -> None:
        """Jobs run in turn here. Add the first race of each kind that reading ahead would cause."""
        before, was_waiting = self._before.get(context, (None, False))
        if before and was_waiting:
            job.outcome.races += itertools.islice(fetch_races(before, entry), 1)
        if before and entry.request & OVERLAP:
            job.outcome.races += itertools.islice(load_races(before, job), 1)
        head, doorbell = (self._words[HOST[name].of(context)] for name in ("head", "doorbell"))
        self._before[context] = job, (doorbell - head) % (1 << POSITION_BITS) > ENTRY_BYTES

    def _report(self, outcome: Outcome, address: int) -> Fault | None:
        self.counters.update(outcome.counters)
        if outcome.faults:
            return outcome.faults[0]
        if outcome.races:
            race = outcome.races[0]
            self.remarks[address] = str(race)
            return Fault(Cause.RACE, race.later, race.address)
        return None

    def _log(self, kind: Log, first: int, second: int) -> None:
        count = self._words[MAILBOX["log_count"].host]
        address = MAILBOX["log"].host + count % LOG_RECORDS * RECORD_BYTES
        self._put(address, Record(0, kind, first, second))
        self._words[MAILBOX["log_count"].host] = count + 1

    def _put(self, address: int, values: tuple[int, ...]) -> None:
        self._words.update({address + 4 * n: int(value) for n, value in enumerate(values)})

    def _notify(self) -> None:
        notices = HOST["notices"]
        self._words[notices.address] = (self._words[notices.address] + 1) % (1 << notices.width)
