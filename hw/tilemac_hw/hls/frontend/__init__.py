"""From a function's syntax tree to IR.

The front end is an interpreter. What is known at compile time stays an ordinary Python object, and
what is not is a `Number`, whose arithmetic makes operations. It accepts only what has a rule.
"""

from .calls import results_of
from .ports import result_names, trace

__all__ = ["result_names", "results_of", "trace"]
