"""Rewrites of the IR that keep its results and make its hardware smaller or faster."""

from ..ir.graph import Program
from ..ir.liveness import arrange
from .buffers import remove_buffers
from .imports import import_outer_values
from .multiplies import split_wide_multiplies
from .ordered import connect_ordered_arrays
from .sums import balance_sums
from .widths import trim_widths


def optimise(program: Program, *, conditional_ports: bool) -> bool:
    """Run every pass. After that, each region is ready to be scheduled on its own.

    Returns whether `conditional_ports` made a difference.
    """
    arrange(program)
    remove_buffers(program)
    arrange(program)
    connected = connect_ordered_arrays(program, conditional_ports)
    for rewrite in split_wide_multiplies, balance_sums, trim_widths, import_outer_values:
        rewrite(program)
        arrange(program)
    return connected
