"""An SDRAM chip as device memory. Start with memory.py, which joins the parts."""
