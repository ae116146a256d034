"""Options and output that several commands share."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from iclbounds.core.errors import InputError
from iclbounds.core.printing import printable
from iclbounds.core.strict_json import strict
from iclbounds.files.atomic import FileName, as_path
from iclbounds.paths.audit import Audit, audit
from iclbounds.paths.samples import PathSamples

COVERAGES = (0.1, 0.25, 0.5, 0.9)


def add_plot_option(parser: argparse.ArgumentParser, more: str = "") -> None:
    """Add --plot."""
    parser.add_argument("--plot", metavar="FILE", help=f"save a figure as .png, .svg or .pdf{more}")


def add_coverage_option(parser: argparse.ArgumentParser, default: str) -> None:
    """Add --coverage."""
    parser.add_argument(
        "--coverage",
        type=float,
        metavar="C",
        help=f"the share of the path that you assume to be pretraining data (default: {default})",
    )


def add_overwrite_option(parser: argparse.ArgumentParser) -> None:
    """Add --overwrite."""
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")


def refuse_to_replace(arguments: argparse.Namespace, *files: FileName | None) -> None:
    """Refuse to write where a file has content, unless the user gave --overwrite."""
    paths = [as_path(file) for file in files if file is not None]
    taken = [str(path) for path in paths if path.is_file() and path.stat().st_size]
    if taken and not arguments.overwrite:
        raise InputError(
            f"this would replace {' and '.join(taken)}. Choose another name, or give --overwrite"
        )


def add_sharp_option(parser: argparse.ArgumentParser) -> None:
    """Add --sharp."""
    parser.add_argument(
        "--sharp", action="store_true", help="use Gaffke's tighter bound; its proof is a preprint"
    )


def add_text_options(parser: argparse.ArgumentParser) -> None:
    """Add the options on how a table's text was written."""
    parser.add_argument("--encoding", metavar="NAME", help="such as cp1252 (default: Unicode)")
    parser.add_argument(
        "--quoted",
        action=argparse.BooleanOptionalAction,
        help="whether quotes enclose a cell, or are part of it",
    )


def add_column_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that name a task's columns."""
    add = parser.add_argument
    add("--input-column", metavar="NAME", help="or a number from 0 (default: input, text, ...)")
    add("--output-column", metavar="NAME", help="or a number (default: output, answer, label, ...)")


def column_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return those options as a reader's keywords."""
    return {"input_column": arguments.input_column, "output_column": arguments.output_column}


def text_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return those options as a reader's keywords."""
    return {"encoding": arguments.encoding, "quoted": arguments.quoted}


def refuse_same_file(**files: FileName | None) -> None:
    """Refuse two arguments that name one file, since writing one would lose the other."""
    seen: dict[object, str] = {}
    for role, file in files.items():
        if file is not None and seen.setdefault(as_path(file).resolve(), role) != role:
            raise InputError(f"{file} is given twice; the {role} needs a file of its own")


def html_path(file: str) -> Path:
    """Return where a report goes."""
    report = as_path(file)
    if report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report is HTML, so {report} should end in .html")
    return report


def check_plot(file: str | None) -> None:
    """Refuse a figure's name before the work that it would show."""
    if file is not None:
        from iclbounds.plot.figures import check_figure_name

        check_figure_name(file)


def save_plot(function: str, result: object, file: str | None) -> None:
    """Draw a result by the function of `iclbounds.plot` with this name, if a file was asked for."""
    if file is not None:
        from iclbounds import plot
        from iclbounds.plot.figures import save

        save(getattr(plot, function)(result), file)
        notify(f"Figure saved to {file}")


def audits_at(
    samples: PathSamples, coverage: float | None, ceiling: float | None = None
) -> dict[str, Audit]:
    """Return the audit at the user's coverage or, so as to pick none for them, at several."""
    coverages = COVERAGES if coverage is None else (coverage,)
    return {f"coverage {e:g}": audit(samples, coverage=e, ceiling=ceiling) for e in coverages}


def describe_source(samples: PathSamples) -> str:
    """Return a line on how the samples were measured, or nothing if they do not say."""
    metadata = samples.metadata
    keys = [key for key in ("model", "dtype", "device", "loss", "scheme") if key in metadata]
    return printable(", ".join(f"{key}: {metadata[key]}" for key in keys)) + "\n" * bool(keys)


def notify(message: str) -> None:
    """Print a line to standard error. It may quote a name or a cell, which must stay text."""
    print(printable(message), file=sys.stderr)


def print_json(result: Any) -> None:
    """Print strict JSON."""
    print(json.dumps(strict(result), indent=1, allow_nan=False))
