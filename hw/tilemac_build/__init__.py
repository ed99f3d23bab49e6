"""Building on demand: a cache keyed by content, the tools, and progress on a terminal."""


class BuildError(Exception):
    """A tool is missing, a build failed, or the cache cannot be written."""
