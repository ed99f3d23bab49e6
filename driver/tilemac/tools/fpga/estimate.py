"""A quick estimate of a design's size, to refuse one that cannot fit before any tool runs."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tilemac_hw.boards import Board

#: What one block RAM holds as bytes, and its widest port, in both families.
_BLOCK_BYTES = 2048
_BLOCK_BITS = 36


class Resources(NamedTuple):
    """Counts of 4-input LUTs, flip-flops, 18 x 18 multipliers and 18 Kbit block RAMs."""

    luts: int
    flip_flops: int
    multipliers: int
    block_rams: int


def least_resources(board: "Board", *, unshared_macs: int) -> Resources:
    """What the board's design needs at the least: a design that passes may still not fit.

    `unshared_macs` is how many plain 9 x 9 products one of the part's multipliers can hold.
    """
    from tilemac_hw.boards import winograd

    config = board.config
    macs = config.rows * config.cols
    multipliers = -(-macs // unshared_macs)
    if board.share_multipliers:
        multipliers = winograd.multipliers(config.rows, config.cols)

    # Small memories go into LUTs, so only those that fill their blocks are counted.
    scratchpads = (config.activation_kib, config.weight_kib, config.parameter_kib)
    filled = sum(1024 * kib // _BLOCK_BYTES for kib in scratchpads)
    filled += config.accumulator_rows * config.cols * 32 // (512 * _BLOCK_BITS)
    return Resources(
        luts=_BASE_LUTS + 20 * macs + 15 * config.bus_bits,
        flip_flops=_BASE_FLIP_FLOPS + 50 * macs + 15 * config.bus_bits,
        multipliers=multipliers,
        block_rams=filled + board.memory_bytes // _BLOCK_BYTES,
    )


#: The control block, the link and the units' sequencers, whatever the Config.
_BASE_LUTS = 9000
_BASE_FLIP_FLOPS = 7000


def shortfalls(needed: Resources, capacity: Resources) -> list[str]:
    """A phrase for each kind of resource of which the part has too few."""
    names = ("LUTs", "flip-flops", "multipliers", "block RAMs")
    return [
        f"at least {need:,} {name} of its {have:,}"
        for name, need, have in zip(names, needed, capacity, strict=True)
        if need > have
    ]
