"""What a stretch of work cost: its figures, their summary, and its trace."""
