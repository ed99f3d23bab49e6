"""A regular package, so that the stray `tests` package of a dependency cannot shadow it."""
