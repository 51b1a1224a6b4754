"""Runs a worker against your own PostgreSQL and Temporal. The same as `optio worker`."""

import sys

from optio.cli.main import main

if __name__ == "__main__":
    main(["worker", *sys.argv[1:]])
