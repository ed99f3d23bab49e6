"""Rewrites of the IR that keep its results and make its hardware smaller or faster."""

from ..ir.graph import Program
from ..ir.liveness import arrange
from .buffers import remove_buffers
from .imports import import_outer_values
from .multiplies import split_wide_multiplies
from .sums import balance_sums
from .widths import trim_widths


def optimise(program: Program) -> None:
    """Run every pass. After that, each region is ready to be scheduled on its own."""
    arrange(program)
    for rewrite in (
        remove_buffers,
        split_wide_multiplies,
        balance_sums,
        trim_widths,
        import_outer_values,
    ):
        rewrite(program)
        arrange(program)
