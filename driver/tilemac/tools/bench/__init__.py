"""What `tilemac bench` runs: the shapes, their measurement, and the roofline plot."""
