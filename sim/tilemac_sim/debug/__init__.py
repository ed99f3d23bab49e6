"""Following the RTL or the model command by command, and comparing the two."""
