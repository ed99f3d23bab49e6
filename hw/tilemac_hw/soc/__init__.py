"""What surrounds the accelerator on a chip: its memory, and the link to the host."""
