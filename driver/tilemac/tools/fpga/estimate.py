"""A design's size and speed from formulas that are fitted to builds, with no tool run."""

import operator
from typing import TYPE_CHECKING, NamedTuple

from tilemac_spec.commands import COMMAND_BYTES, Scratchpad
from tilemac_spec.config import Config
from tilemac_spec.formats import Format
from tilemac_spec.link import BUFFER_BYTES, WINDOW_BYTES

from ...compiler.cost.timing import FETCH_AHEAD
from ...compiler.tile.layout import ceil_div

if TYPE_CHECKING:
    from tilemac_hw.boards import Board

#: The widths and depths that a block RAM can take, in both families.
_BLOCK_SHAPES = ((1, 16384), (2, 8192), (4, 4096), (9, 2048), (18, 1024), (36, 512))
#: Yosys puts a memory of up to this many bits into LUTs, of which it then takes one for 8 bits.
_LUT_RAM_BITS = 2048
#: The control core's RAM, microcode and registers, and the link's buffer.
_FIXED_BLOCKS = 8
#: The share of the estimated LUTs and flip-flops that a design is sure to need.
_SURELY = 0.8
#: The share of a part's LUTs, and of its flip-flops, past which a design is unlikely to route.
_FULLEST = 0.7


class Resources(NamedTuple):
    """Counts of 4-input LUTs, flip-flops, 18 x 18 multipliers and 18 Kbit block RAMs."""

    luts: int
    flip_flops: int
    multipliers: int
    block_rams: int


ECP5_PARTS = {
    "12F": Resources(24288, 24288, 28, 56),
    "25F": Resources(24288, 24288, 28, 56),
    "45F": Resources(43848, 43848, 72, 108),
    "85F": Resources(83640, 83640, 156, 208),
}
GOWIN_PARTS = {
    "1": Resources(1152, 864, 0, 4),
    "4": Resources(4608, 3456, 16, 10),
    "9": Resources(8640, 6480, 20, 26),
    "18": Resources(20736, 15552, 48, 46),
}


class Terms(NamedTuple):
    """The cost model's terms: a design's count of each, or the cost of one."""

    design: float
    macs: float
    rows: float
    cols: float
    bus_bits: float
    vector_units: float
    lanes: float

    @classmethod
    def of(cls, config: Config) -> "Terms":
        """What a design of this Config has."""
        rows, cols, lanes = config.rows, config.cols, config.vector_lanes
        return cls(1, rows * cols, rows, cols, config.bus_bits, bool(lanes), lanes)


class Costs(NamedTuple):
    """The cost model's coefficients for one family, fitted to its builds."""

    luts: Terms
    flip_flops: Terms
    #: The 18 x 18 multipliers that a plain array's MAC takes.
    mac_multipliers: float
    #: Fmax in MHz without a vector unit, and with one, which then has the slowest path.
    fmax: tuple[float, float]


ECP5 = Costs(
    luts=Terms(13890, 25, 70, 436, 23.6, 3900, 2450),
    flip_flops=Terms(7750, 49, 40, 408, 13, 1000, 1030),
    mac_multipliers=1,
    fmax=(110, 88),
)
GOWIN = Costs(
    luts=Terms(7950, 10, 70, 545, 24, 800, 1200),
    flip_flops=Terms(6200, 45, 40, 590, 13, 300, 550),
    mac_multipliers=0.5,
    fmax=(135, 135),
)
#: The LUTs and flip-flops that each option of the array adds to a MAC, from an 8 x 8 on the ECP5.
_OPTIONS = {Format.INT4: (7, 8), Format.SPARSE: (46, 31), Format.BF16: (222, 126)}
#: What float32 adds to a lane of the vector unit, from the ULX3S with its one lane.
_FLOAT_LANE = Resources(luts=13150, flip_flops=4850, multipliers=3, block_rams=9)
#: The SDRAM's controller and its queues, on a bus of 32 bits.
_SDRAM_LUTS, _SDRAM_FLIP_FLOPS = 1150, 800
#: Ethernet's stack, its buffers and its turns at the bridge.
_ETHERNET = Resources(luts=3700, flip_flops=2800, multipliers=0, block_rams=5)


def likely_resources(board: "Board", costs: Costs, block_share: float = 1) -> Resources:
    """What the board's design should take, in block RAMs of `block_share` times 18 Kbit."""
    from tilemac_hw.engine.matrix import winograd

    config, terms = board.config, Terms.of(board.config)
    luts = sum(map(operator.mul, terms, costs.luts))
    flip_flops = sum(map(operator.mul, terms, costs.flip_flops))
    for format in config.formats[1:]:
        luts += terms.macs * _OPTIONS[format][0]
        flip_flops += terms.macs * _OPTIONS[format][1]
    multipliers = terms.macs * costs.mac_multipliers
    if board.share_multipliers and not (config.bf16 or config.int4 or config.sparse):
        multipliers = winograd.multipliers(config.rows, config.cols)
    multipliers += 8 * config.vector_lanes

    blocks = _FIXED_BLOCKS + len(board.queues_in_blocks)
    for count, width, depth in _memories(board):
        if width * depth <= _LUT_RAM_BITS or depth <= 32:
            luts += count * width * depth / 8
        else:
            deep = round(depth / block_share)
            blocks += count * min(ceil_div(width, w) * ceil_div(deep, d) for w, d in _BLOCK_SHAPES)
    if board.sdram:
        luts, flip_flops = luts + _SDRAM_LUTS, flip_flops + _SDRAM_FLIP_FLOPS
        blocks += WINDOW_BYTES // BUFFER_BYTES - 1
    if board.ethernet:
        luts, flip_flops = luts + _ETHERNET.luts, flip_flops + _ETHERNET.flip_flops
        blocks += _ETHERNET.block_rams
    if config.float_lanes:
        luts += config.vector_lanes * _FLOAT_LANE.luts
        flip_flops += config.vector_lanes * _FLOAT_LANE.flip_flops
        multipliers += config.vector_lanes * _FLOAT_LANE.multipliers
        blocks += config.vector_lanes * _FLOAT_LANE.block_rams
    return Resources(round(luts), round(flip_flops), round(multipliers), blocks)


def _memories(board: "Board") -> list[tuple[int, int, int]]:
    """The count, width and depth of each kind of large memory."""
    config = board.config
    readers = {Scratchpad.ACTIVATION: config.activation_bytes, Scratchpad.WEIGHT: config.cols}
    found = [
        (0 if board.sdram else config.bus_bytes, 8, board.memory_bytes // config.bus_bytes),
        (1, config.bus_bits + 1, FETCH_AHEAD * COMMAND_BYTES // config.bus_bytes),
        (2, 32 * config.cols, config.accumulator_rows // 2),
    ]
    for scratchpad in Scratchpad:
        lanes = 1 << (max(config.bus_bytes, readers.get(scratchpad, 1)) - 1).bit_length()
        found.append((lanes, 8, scratchpad.size(config) // lanes))
    return found


def likely_fmax(config: Config, costs: Costs) -> float:
    """The Fmax of the family's most similar build. It is a rough guide."""
    return costs.fmax[bool(config.lanes)]


def has_room(used: Resources, capacity: Resources) -> bool:
    """Whether a design of this size is likely to place and route."""
    shares = (_FULLEST, _FULLEST, 1, 1)
    return all(n <= share * have for n, share, have in zip(used, shares, capacity, strict=True))


def shortfalls(likely: Resources, capacity: Resources) -> list[str]:
    """A phrase for each kind of resource of which the part is sure to have too few."""
    names = ("LUTs", "flip-flops", "multipliers", "block RAMs")
    shares = (_SURELY, _SURELY, 1, 1)
    return [
        f"about {need:,} {name} of its {have:,}"
        for name, need, share, have in zip(names, likely, shares, capacity, strict=True)
        if need * share > have
    ]
