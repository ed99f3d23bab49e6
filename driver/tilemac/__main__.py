"""`python -m tilemac` is the `tilemac` command."""

from .cli import main

main()
