"""What the link needs of whatever carries its bytes."""

import abc

#: The longest that `Line.receive` waits.
TICK_SECONDS = 0.025
#: A board that says nothing for this long is given up on.
SILENCE_SECONDS = 4.0


class Line(abc.ABC):
    """Bytes to a board and back. They may be lost, changed or added, but keep their order."""

    #: The rate, if it is a serial line.
    baud: int | None = None

    @property
    def longest_pause(self) -> float:
        """The longest that a sound board is silent, in seconds, if that is worth counting."""
        return 0.0

    @abc.abstractmethod
    def send(self, data: bytes) -> None:
        """Take bytes, which leave by the next `flush` or `receive` at the latest."""

    def flush(self) -> None:  # noqa: B027 (a line that holds nothing back has nothing to do)
        """Send whatever is held back, without waiting for it to arrive."""

    @abc.abstractmethod
    def receive(self) -> tuple[bytes, float]:
        """The bytes that have come, after a tick's wait at most, and the seconds that passed.

        Time in which this process was not running is not the board's fault, and is not counted.
        """

    @abc.abstractmethod
    def close(self) -> None:
        """Let go of the line. Closing twice is harmless."""

    @abc.abstractmethod
    def too_noisy(self) -> str:
        """What to say, after its name, of a board that answers but never properly."""

    @abc.abstractmethod
    def no_board(self, heard: bytes, seconds: float) -> str:
        """What to say, after its name, of a device that sent only `heard`, which may be nothing."""


class Silence:
    """Says when a quiet line is worth another try, and when it is dead. Tries grow rarer."""

    def __init__(self, line: Line) -> None:
        self._natural = line.longest_pause
        self._pause, self._quiet, self._waited = 0.05, 0.0, 0.0
        self.limit = SILENCE_SECONDS

    def time_to_try(self, data: bytes, seconds: float) -> bool:
        """Count one call of `Line.receive`."""
        self._waited += seconds
        self._quiet = 0 if data else self._quiet + seconds
        if self._quiet < self._natural + self._pause:
            return False
        self._pause, self._quiet = min(2 * self._pause, 0.5), 0
        return True

    @property
    def too_long(self) -> bool:
        """Whether the whole wait has been, with or without stray bytes."""
        return self._waited > self._natural + self.limit
