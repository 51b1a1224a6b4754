"""The parts of a running Optio, each alive for the length of a `with` block.

A process imports only the parts that it runs, since each brings large libraries.
"""
