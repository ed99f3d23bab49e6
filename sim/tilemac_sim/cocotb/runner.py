"""The process that calls cocotb's runner, which has no timeout and takes over the environment.

Usage: python -m tilemac_sim.cocotb.runner SIMULATOR build|test KEYWORDS_AS_JSON
"""

import contextlib
import json
import sys
from pathlib import Path

from cocotb_tools import config
from cocotb_tools.runner import get_runner

from tilemac_build import cache


def _without_spaces(folder: Path) -> Path:
    """cocotb hands its own folders to make unquoted, so one with a space goes through a link."""
    if " " not in str(folder):
        return folder
    link = cache.root() / "links" / cache.digest(str(folder))[:24]
    link.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        link.symlink_to(folder)
    return link


if __name__ == "__main__":
    simulator, step, keywords = sys.argv[1:]
    config.libs_dir = _without_spaces(config.libs_dir)
    config.share_dir = _without_spaces(config.share_dir)
    getattr(get_runner(simulator), step)(**json.loads(keywords))
