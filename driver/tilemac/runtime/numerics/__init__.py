"""Products of all that is not plain 8-bit integers, as sums of products that are."""
