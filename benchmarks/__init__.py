"""Timings of Optio through the interfaces that users call: `make bench`."""
