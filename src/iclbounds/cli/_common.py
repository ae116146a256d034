"""Options and output that several commands share."""

import argparse
import json
import reprlib
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from iclbounds.core.errors import InputError
from iclbounds.core.printing import counted, printable
from iclbounds.core.strict_json import strict
from iclbounds.files.atomic import FileName, as_path, write_together
from iclbounds.files.tasks import read_task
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


def add_delta_option(parser: argparse.ArgumentParser) -> None:
    """Add --delta."""
    meaning = "the probability that the bounds fail (default: 0.05)"
    parser.add_argument("--delta", type=float, default=0.05, metavar="P", help=meaning)


def add_sizes_option(parser: argparse.ArgumentParser) -> None:
    """Add --n-demos, for several numbers of demonstrations."""
    meaning = "numbers of demonstrations (default: 0 1 2 4 8 16)"
    parser.add_argument("--n-demos", type=int, nargs="+", metavar="N", help=meaning)


def add_seed_option(parser: argparse.ArgumentParser) -> None:
    """Add --seed."""
    meaning = "the random seed (default: 0)"
    parser.add_argument("--seed", type=int, default=0, metavar="S", help=meaning)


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


def _header(text: str) -> int:
    if text.lower() in ("none", "false"):
        return False
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(
            f"give a line number, counting from 1, or 'none'; got {text!r}"
        )
    return int(text)


def add_table_options(parser: argparse.ArgumentParser) -> None:
    """Add the options on where a table is in its file, and how its text was written."""
    add = parser.add_argument
    add(
        "--header",
        type=_header,
        metavar="LINE",
        help="the header's line number, counting from 1, or 'none' (default: found by its column "
        "names)",
    )
    add(
        "--sheet",
        metavar="NAME",
        help="the sheet of a workbook (default: the sheet that has the columns)",
    )
    add(
        "--encoding",
        metavar="NAME",
        help="the file's text encoding, such as cp1252 (default: Unicode)",
    )
    add(
        "--quoted",
        action=argparse.BooleanOptionalAction,
        help="whether quotes enclose a cell, or are part of it",
    )


def table_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return those options as a reader's keywords."""
    return {name: getattr(arguments, name) for name in ("header", "sheet", "encoding", "quoted")}


def add_input_option(parser: argparse.ArgumentParser, *, several: bool = True) -> None:
    """Add --input-column."""
    parser.add_argument(
        "--input-column",
        action="append",
        metavar="NAME",
        help=f"the input column's name, or a number from 0{'; may be repeated' * several} "
        "(default: input, question, ...)",
    )


def add_column_options(parser: argparse.ArgumentParser, *, several: bool = True) -> None:
    """Add the options that name a task's columns."""
    add_input_option(parser, several=several)
    parser.add_argument(
        "--output-column",
        metavar="NAME",
        help="the output column's name or number (default: output, answer, label, ...)",
    )


def one_or_several(columns: list[str] | None) -> str | list[str] | None:
    """Return a repeated option as a reader takes it: a column that is given alone is no list."""
    return columns[0] if columns and len(columns) == 1 else columns


def read_and_show_task(file: str, arguments: argparse.Namespace) -> list[tuple[Any, str]]:
    """Read a task by the command's options, and show what was read."""
    rows = read_task(
        file,
        input_column=one_or_several(arguments.input_column),
        output_column=arguments.output_column,
        **table_options(arguments),
    )
    show_first_row(file, rows)
    return rows


def show_first_row(file: str, rows: Sequence[tuple[Any, Any]]) -> None:
    """Show how a file was read, since nothing else tells some headers from data."""
    short = reprlib.Repr()
    short.maxstring = 60
    x, y = rows[0]
    shown = short.repr(x)
    if isinstance(x, dict):  # reprlib would sort the fields
        shown = "{" + ", ".join(f"{key!r}: {short.repr(text)}" for key, text in x.items()) + "}"
    notify(f"Read {counted(len(rows), 'row')} from {file}. The first: {shown} -> {short.repr(y)}")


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


def plot_file(function: str, result: object, file: str | None) -> dict[Path, bytes]:
    """Draw a result by the function of `iclbounds.plot` with this name, if a file was asked for."""
    if file is None:
        return {}
    from iclbounds import plot
    from iclbounds.plot.figures import check_figure_name, render

    return {as_path(file): render(getattr(plot, function)(result), check_figure_name(file))}


def save_plot(function: str, result: object, file: str | None) -> None:
    """Save a command's only file, a figure, once its result is printed."""
    if file is not None:
        with saving(plot_file(function, result, file)):
            pass
        notify(f"Figure saved to {file}")


@contextmanager
def saving(contents: Mapping[Path, bytes], removed: Collection[Path] = ()) -> Iterator[None]:
    """Write a command's files together, after the block has printed its result.

    That is the last step that can fail, so a failed command changes no file.
    """
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`, where the files are still wanted
        write_together(contents, removed)
        raise
    write_together(contents, removed)


def audits_at(
    samples: PathSamples, coverage: float | None, ceiling: float | None = None
) -> dict[str, Audit]:
    """Return the audit at the user's coverage or, so as to pick none for them, at several."""
    coverages = COVERAGES if coverage is None else (coverage,)
    return {f"coverage {c:.15g}": audit(samples, coverage=c, ceiling=ceiling) for c in coverages}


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
    print(json.dumps(strict(result), indent=1, allow_nan=False), flush=True)
