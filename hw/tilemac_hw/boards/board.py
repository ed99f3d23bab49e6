"""What tilemac needs to know about a board, and where boards are found."""

import dataclasses
import functools
import importlib
import math
import runpy
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tilemac_spec.config import Config

from ..soc.sdram import chips
from .ethernet import RMII_MHZ, Rmii

BOARDS = ("ulx3s-85f", "tang-primer-20k")
#: A receiver samples the middle of each bit, which leaves about 2% of error for each end.
WORST_BAUD_ERROR = 0.02
_FEWEST_CLOCKS_A_BIT = 4


@dataclasses.dataclass(frozen=True, kw_only=True)
class Board:
    """An Amaranth platform, and the accelerator to put on it.

    The platform needs a default clock and a `uart` resource. Its first three LEDs, or its RGB LED,
    show heartbeat, busy and fault.
    """

    name: str
    #: The platform's class, or anything else that makes one when called.
    platform: Callable[[], Any]
    #: The array is built without its depthwise mode, as the build's report says.
    #: So this becomes the Config as built, with `memory_bits` and `memory_latency` filled in.
    config: Config
    #: Device memory: block RAM, or else this much of the SDRAM.
    memory_bytes: int
    clock_mhz: float
    baud: int = 3_000_000
    #: The board's name in `openFPGALoader --list-boards`.
    programmer: str = ""
    #: For place and route.
    seed: int = 1
    #: Whether each multiplier does the work of two MACs. That needs an even number of rows.
    share_multipliers: bool = True
    #: For a small part: no queues of commands, so the units overlap less, and addresses that are
    #: only as wide as the memories, so a wild one may wrap round in place of a fault. Its loads
    #: cannot transpose, whatever `config` says.
    compact: bool = False
    #: Queues to put in block RAM, though they would fit in LUTs, by the ends of their paths.
    queues_in_blocks: tuple[str, ...] = ()
    #: Pins to drive high, each as "resource" or "resource.subsignal".
    hold_high: tuple[str, ...] = ()
    #: The chip on the platform's `sdram` resource, if device memory is to be there.
    sdram: str = ""
    #: Where a LAN8720 module is, or could be. The circuit then has Ethernet besides its UART.
    ethernet: Rmii | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.config, Config):
            raise TypeError(f"Board.config must be a Config, not {self.config!r}")
        built = dataclasses.replace(
            self.config,
            depthwise=False,
            memory_bits=chips.WORD_BITS if self.sdram else 0,
            memory_latency=chips.READ_LATENCY if self.sdram else 0,
        )
        object.__setattr__(self, "config", built)
        if self.compact:
            if self.config.float_lanes:
                raise ValueError(f"{self.name} has the compact engine, which has no float lanes")
            object.__setattr__(self, "config", dataclasses.replace(self.config, transpose=False))
        if self.memory_bytes < 8192 or self.memory_bytes % 4096:
            raise ValueError(
                f"Board.memory_bytes must be a multiple of 4096 from 8192, not {self.memory_bytes}"
            )
        for name, value in [("the clock", self.clock_mhz), ("the baud rate", self.baud)]:
            if not (math.isfinite(value) and value > 0):
                raise ValueError(f"{name} must be a positive number, not {value}")
        if self.sdram != "":
            chips.check(self.sdram, self.memory_bytes)
        if not isinstance(self.ethernet, Rmii | None):
            raise TypeError(f"Board.ethernet must be an Rmii, not {self.ethernet!r}")
        if self.share_multipliers and self.config.rows % 2:
            raise ValueError(
                f"{self.name} shares each multiplier between two rows, so the Config's rows must "
                f"be even, not {self.config.rows}"
            )
        if self.divisor < _FEWEST_CLOCKS_A_BIT or abs(self.baud_error) >= WORST_BAUD_ERROR:
            nearest = max(self.divisor, _FEWEST_CLOCKS_A_BIT) * self.baud / 1e6
            raise ValueError(
                f"a clock of {self.clock_mhz:g} MHz cannot make {self.baud} baud to within "
                f"{WORST_BAUD_ERROR:.0%}; {nearest:g} MHz can"
            )

    def require_ethernet(self, *, bring_up: bool = False) -> None:
        """Raise unless this board can be used over Ethernet."""
        if bring_up:
            raise ValueError("the bring-up design has no Ethernet")
        if self.ethernet is None:
            raise ValueError(
                f"{self.name} has no Ethernet. A board of your own gets it by naming the pins of a "
                "LAN8720 module: Board(..., ethernet=Rmii(...))"
            )
        if self.clock_mhz < RMII_MHZ:
            raise ValueError(
                f"Ethernet needs a clock of {RMII_MHZ} MHz or more, not {self.clock_mhz:g} MHz"
            )

    @property
    def divisor(self) -> int:
        """Clock cycles in one bit on the UART."""
        return max(1, round(self.clock_mhz * 1e6 / self.baud))

    @property
    def baud_error(self) -> float:
        """How far the UART's true rate is above `baud`, as a fraction."""
        return self.clock_mhz * 1e6 / self.divisor / self.baud - 1

    def system(self, *, divisor: int | None = None, stamp: Any = None, units: Any = None) -> Any:
        """The gateware from the UART's pins inward. Its domain "core" runs at half the clock.

        It shows the hash of its sources in a register, or else the value of a `stamp`.
        `units` are the custom units' components, if not those that this process has compiled.
        """
        from ..export import source_hash
        from ..soc.system import System

        return System(
            self.config,
            memory=self.memory(),
            divisor=divisor or self.divisor,
            source_hash=source_hash() if stamp is None else stamp.value,
            ethernet=self.ethernet is not None,
            **self.accelerator_options(units),
        )

    def memory(self) -> Any:
        """The gateware of device memory."""
        from ..soc.block_ram import BlockRam
        from ..soc.sdram.memory import Sdram

        size, bus_bits = self.memory_bytes, self.config.bus_bits
        if self.sdram:
            return Sdram(chip=self.sdram, size=size, bus_bits=bus_bits, mhz=self.clock_mhz)
        return BlockRam(size=size, bus_bits=bus_bits)

    def accelerator_options(self, units: Any = None) -> dict[str, Any]:
        """What makes this board's Accelerator differ from the plain one of its Config."""
        from ..engine.matrix.unit import systolic_array
        from ..engine.matrix.winograd import WinogradArray
        from ..engine.records import PLAIN, Reach
        from ..engine.vector.serial_scalers import SerialScalers
        from ..hls.unit import find_unit

        savings = {
            "queue_depth": 0,
            "overlap": False,
            "reach": Reach.just_enough(self.config, self.memory_bytes),
            "scalers": SerialScalers,
        }
        plain = self.config.formats == PLAIN
        systolic = functools.partial(systolic_array, broadcast=self.compact and plain)
        return {
            "array": WinogradArray if self.share_multipliers and plain else systolic,
            "core_domain": "core",
            "units": units or [find_unit(spec).component() for spec in self.config.units],
        } | (savings if self.compact else {})


def find_board(name: str) -> Board:
    """A built-in board by its name, or the `BOARD` of a Python file, which is run to get it."""
    if name.lower() in BOARDS:
        return importlib.import_module(f".{name.lower().replace('-', '_')}", __package__).BOARD
    path = Path(name)
    if path.suffix != ".py":
        raise ValueError(
            f"unknown board {name!r}; give one of {', '.join(BOARDS)}, or a Python file of your own"
        )
    if not path.is_file():
        raise ValueError(f"the board file {name} does not exist")
    try:
        board = runpy.run_path(str(path)).get("BOARD")
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == name]
        where = f"{name}, line {lines[-1]}" if lines else name
        raise ValueError(f"{where}: {type(error).__name__}: {error}") from error
    if not isinstance(board, Board):
        raise ValueError(f"{name} must set BOARD to a tilemac_hw.boards.Board, not {board!r}")
    return board
