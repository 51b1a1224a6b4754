"""Runs the API against your own PostgreSQL and Temporal. The same as `optio api`."""

import sys

from optio.cli.main import main

if __name__ == "__main__":
    main(["api", *sys.argv[1:]])
