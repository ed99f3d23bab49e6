"""The one reader and the one writer of arrays for every command."""
