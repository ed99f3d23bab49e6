"""Programs as text: `assembly` for the command set, `printer` and `parser` for the tile IR."""
