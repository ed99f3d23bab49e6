"""Gives each operation a cycle.

Loops are scheduled from the inside out. A loop that is done is one long operation to the region
around it, which holds its ports and multipliers for a known span. The function's body is the
outermost loop, so the same scheduler overlaps iterations, nested loops and whole calls.
"""

from .result import Schedule
from .search import schedule, schedule_by

__all__ = ["Schedule", "schedule", "schedule_by"]
