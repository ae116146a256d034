"""Runs the command line as `python -m iclbounds`."""

import sys

from iclbounds.cli import main

if __name__ == "__main__":
    sys.exit(main())
