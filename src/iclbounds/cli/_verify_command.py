"""`iclbounds verify`."""

import argparse

from iclbounds.cli import _common

NAME = "verify"
SUMMARY = (
    "test the paper's statements, and refute the false ones; exits with status 1 on an "
    "unexpected verdict"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add(
        "claims",
        nargs="*",
        metavar="CLAIM",
        help="a claim's name, or its source such as 'Lemma 2.1'",
    )
    add(
        "--examples",
        type=int,
        metavar="N",
        help="examples per claim (default: the claim's own number, up to 3000)",
    )
    _common.add_seed_option(parser)
    add("--workers", type=int, metavar="N", help="worker processes (default: one per core)")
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
