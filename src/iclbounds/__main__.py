"""Runs the command line as `python -m iclbounds`."""

import gc
import sys

from iclbounds.cli import main


def run() -> None:
    """Run the command as a whole program."""
    # Imports make many objects that never die. Sweeping them is a tenth of a short command.
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
