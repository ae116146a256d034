"""`iclbounds audit`."""

import argparse

from iclbounds.cli import _common
from iclbounds.core.errors import InputError
from iclbounds.files.path_files import read_path
from iclbounds.paths.anchors import audit_anchors
from iclbounds.paths.audit import describe_audits, standing_note
from iclbounds.paths.samples import PathSamples

NAME = "audit"
SUMMARY = "compare the loss on a saved path with every bound of Theorem 2.3"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a file from `iclbounds sample`, or a table of t and loss; several files are "
        "treated as different anchors for one test prompt",
    )
    _common.add_coverage_option(parser, "a table of several coverages")
    parser.add_argument("--ceiling", type=float, help="the largest value that the loss can take")
    parser.add_argument("--t-column", metavar="NAME", help="the column of t, if not t or x")
    parser.add_argument(
        "--loss-column", metavar="NAME", help="the column of losses, if not loss or y"
    )
    _common.add_table_options(parser)
    _common.add_plot_option(parser)
    _common.add_overwrite_option(parser)


def _audit_anchors(paths: dict[str, PathSamples], arguments: argparse.Namespace) -> int:
    coverages = _common.COVERAGES if arguments.coverage is None else [arguments.coverage]
    results = [audit_anchors(paths, coverage=c, ceiling=arguments.ceiling) for c in coverages]
    if arguments.json:
        _common.print_json({"audits": results} if arguments.coverage is None else results[0])
    else:
        note = standing_note(results[0].audits)
        print("".join(str(each).removesuffix(note) for each in results) + note)
    _common.save_plot("plot_anchors", results[0], arguments.plot)
    return 0


def run(arguments: argparse.Namespace) -> int:
    """Audit the file, or several as the anchors of one test prompt."""
    for file in arguments.files:
        _common.refuse_same_file(samples=file, plot=arguments.plot)
    _common.check_plot(arguments.plot)
    _common.refuse_to_replace(arguments, arguments.plot)
    if len(arguments.files) > 1 and arguments.plot and arguments.coverage is None:
        raise InputError("a figure of several anchors needs one --coverage")
    columns = {"t_column": arguments.t_column, "loss_column": arguments.loss_column}
    reading = columns | _common.table_options(arguments)
    paths = {file: read_path(file, **reading) for file in arguments.files}
    if len(arguments.files) > 1:
        return _audit_anchors(paths, arguments)
    (samples,) = paths.values()
    titled = _common.audits_at(samples, arguments.coverage, arguments.ceiling)
    audits = list(titled.values())
    if arguments.json:
        _common.print_json({"audits": audits} if arguments.coverage is None else audits[0])
    else:
        tables = describe_audits(audits)
        print(f"{_common.describe_source(samples)}{tables}\n\n{standing_note(audits)}")
    _common.save_plot("plot_audit", titled, arguments.plot)
    return 0
