"""`iclbounds audit`."""

import argparse

from iclbounds.cli import _common
from iclbounds.files.path_files import read_path
from iclbounds.paths.audit import ESTIMATE_NOTE, describe_audits

NAME = "audit"
SUMMARY = "set the loss on a saved path beside every bound of Theorem 2.3"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("file", metavar="FILE", help="from `iclbounds sample`, or a t,loss table")
    _common.add_coverage_option(parser, "a table of several")
    parser.add_argument("--ceiling", type=float, help="the largest value that the loss can take")
    parser.add_argument("--t-column", metavar="NAME", help="the column of t, if not t or x")
    parser.add_argument(
        "--loss-column", metavar="NAME", help="the column of losses, if not loss or y"
    )
    _common.add_text_options(parser)
    _common.add_plot_option(parser)


def run(arguments: argparse.Namespace) -> int:
    """Audit the file."""
    _common.refuse_same_file(samples=arguments.file, plot=arguments.plot)
    _common.check_plot(arguments.plot)
    columns = {"t_column": arguments.t_column, "loss_column": arguments.loss_column}
    samples = read_path(arguments.file, **columns, **_common.text_options(arguments))
    titled = _common.audits_at(samples, arguments.coverage, arguments.ceiling)
    audits = list(titled.values())
    if arguments.json:
        _common.print_json({"audits": audits} if arguments.coverage is None else audits[0])
    else:
        print(f"{_common.describe_source(samples)}{describe_audits(audits)}\n\n{ESTIMATE_NOTE}")
    _common.save_audit_plot(titled, arguments.plot)
    return 0
