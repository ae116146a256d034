"""`iclbounds verify`."""

import argparse

from iclbounds.cli import _common

NAME = "verify"
SUMMARY = "test the paper's statements, and refute the false ones; exits with 1 on a surprise"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("claims", nargs="*", metavar="CLAIM", help="a name, or a source such as 'Lemma 2.1'")
    add("--examples", type=int, metavar="N", help="for each claim (default: its own, up to 3000)")
    add("--seed", type=int, default=0, metavar="S", help="default: 0")
    add("--workers", type=int, metavar="N", help="processes (default: one for each core)")
    add("--no-witnesses", action="store_true", help="leave the known examples out")


def run(arguments: argparse.Namespace) -> int:
    """Check the claims."""
    from iclbounds.verify import check

    report = check(
        *arguments.claims,
        examples=arguments.examples,
        seed=arguments.seed,
        witnesses=not arguments.no_witnesses,
        workers=arguments.workers,
        progress=True,
    )
    if arguments.json:
        _common.print_json(report)
    else:
        print(report)
    return 0 if report.as_expected else 1
