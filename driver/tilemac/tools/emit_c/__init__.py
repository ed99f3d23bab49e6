"""`tilemac compile --emit c`: a model as constant data for the exported C driver.

edges     from a plan to one graph, with what the host did at its edges moved off the host
layout    that graph's commands and constants as an image, and its tensors in an arena
source    the header and the source that say so
"""
