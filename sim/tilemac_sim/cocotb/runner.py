"""The process that calls cocotb's runner, which has no timeout and takes over the environment.

Usage: python -m tilemac_sim.cocotb.runner SIMULATOR build|test KEYWORDS_AS_JSON
"""

import json
import sys

from cocotb_tools.runner import get_runner

if __name__ == "__main__":
    simulator, step, keywords = sys.argv[1:]
    getattr(get_runner(simulator), step)(**json.loads(keywords))
