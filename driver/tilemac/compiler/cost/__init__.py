"""What work costs in cycles, by estimate: none of it is a measurement."""
