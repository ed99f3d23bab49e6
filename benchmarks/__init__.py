"""Measurements that `make bench` and `make baseline` run from the repository's root."""
