"""The types and directives that users write, and their meaning in plain Python."""
