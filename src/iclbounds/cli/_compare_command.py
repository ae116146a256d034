"""`iclbounds compare`."""

import argparse
from pathlib import Path

from iclbounds.cli import _common
from iclbounds.core.errors import InputError
from iclbounds.files.atomic import as_path, check_writable

NAME = "compare"
SUMMARY = "say which of two or more stored studies, on the same prompts, has the lower loss"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add(
        "files",
        nargs="+",
        metavar="FILE",
        help="the NAME.study.json files that `iclbounds study` wrote",
    )
    _common.add_delta_option(parser)
    _common.add_plot_option(parser)
    add("--latex", metavar="FILE", help="save the table as LaTeX")
    add("-o", "--output", metavar="FILE", help="save a report (.html)")
    _common.add_overwrite_option(parser)


def run(arguments: argparse.Namespace) -> int:
    """Compare the studies."""
    from iclbounds import studies
    from iclbounds.studies.report.page import report_page

    report = arguments.output and _common.html_path(arguments.output)
    written = {"plot": arguments.plot, "table": arguments.latex, "report": report}
    for file in arguments.files:
        _common.refuse_same_file(study=file, **written)
    _common.check_plot(arguments.plot)
    for file in filter(None, written.values()):
        check_writable(file)
    _common.refuse_to_replace(arguments, *written.values())
    names = [
        Path(file).name.removesuffix(".json").removesuffix(".study") for file in arguments.files
    ]
    if len(set(names)) < len(names):
        names = arguments.files
    opened = {}
    for name, file in zip(names, arguments.files, strict=True):
        if not isinstance(study := studies.read_study(file), studies.Study):
            raise InputError(
                f"{file} holds a {type(study).__name__}, not a study of a task; give files from "
                "`iclbounds study`"
            )
        opened[name] = study
    result = studies.compare_studies(opened, delta=arguments.delta)
    files = _common.plot_file("plot_comparison", result, arguments.plot)
    if arguments.latex:
        files[as_path(arguments.latex)] = f"{result.to_latex()}\n".encode()
    if report:
        files[report] = report_page(result)
    with _common.saving(files):
        if arguments.json:
            _common.print_json(result)
        else:
            print(result)
    if arguments.plot:
        _common.notify(f"Figure saved to {arguments.plot}")
    return 0
