"""One run of a matmul on the RTL, as a web page.

Read `run` (the recording), then `program`, `events` and `listings`, which each turn a part of it
into plain data, then `page`. The views that draw that data are in `web/`, and start at `main.js`.
"""

from .explanation import Explanation, explain, explain_call

__all__ = ["Explanation", "explain", "explain_call"]
