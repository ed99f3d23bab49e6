"""Element-wise work: its arithmetic, and the commands of the vector unit."""
