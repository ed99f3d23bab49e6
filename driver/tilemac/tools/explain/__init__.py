"""One run of a matmul on the RTL, or of a whole model, as a web page.

For a product, read `run` (the recording), then `program`, `events`, `tracks` and `listings`, which
each turn a part of it into plain data, then `page`. `model/` measures a model by layer. `document`
joins either's data with the views that draw it, which are in `web/`: start at `main.js`.
"""

from .explanation import Explanation, explain, explain_call

__all__ = ["Explanation", "explain", "explain_call"]
