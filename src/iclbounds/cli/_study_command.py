"""`iclbounds study`."""

import argparse
import functools
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from iclbounds.cli import _common, _model_options
from iclbounds.core.errors import InputError, needs_extra
from iclbounds.core.printing import printable
from iclbounds.files.atomic import as_path, check_writable, make_folder
from iclbounds.files.versioned import as_json

NAME = "study"
SUMMARY = "measure a model on your task, and report how many demonstrations it needs"

#: The numeric arguments of `run_study`, which keeps their defaults.
_NUMBERS = {
    "n_prompts": (
        int,
        "prompts with no instruction, in formats 1 and 2, and per candidate (default: 200)",
    ),
    "max_prompts": (
        int,
        "add prompts, up to this many, until the loss at each number of demonstrations is shown "
        "to be under or over the tolerance",
    ),
    "n_other": (int, "prompts for each of formats 3 to 6 (default: 10)"),
    "n_gradients": (int, "prompts per format for gradients (default: 10, if the model gives them)"),
    "n_orderings": (int, "orderings of a candidate for each query (default: 2)"),
    "n_paths": (int, "paths per candidate for its slope (default: 5, if the model gives them)"),
    "delta": (float, "the probability that a curve's bounds fail (default: 0.05)"),
    "tolerance": (float, "the loss or sensitivity that counts as small (default: 0.1)"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("task", metavar="TASK_FILE", help="inputs and outputs: CSV, TSV, JSON, Excel, Parquet")
    _common.add_column_options(parser)
    _common.add_table_options(parser)
    for kind in ("correct", "incorrect"):
        add(
            f"--{kind}",
            action="append",
            default=[],
            metavar="TEXT",
            help=f"a wording of the {kind} instruction; may be repeated",
        )
    add(
        "--candidate",
        action="append",
        default=[],
        metavar="FILE",
        help="a set of demonstrations to compare; may be repeated",
    )
    add("--queries", metavar="FILE", help="draw the queries from here, and not from TASK_FILE")
    add(
        "--each-once",
        action="store_true",
        help="ask each query once, instead of drawing --n-prompts queries",
    )
    add("--fixed-orders", action="store_true", help="show each candidate in its file's order")
    add(
        "--labels",
        nargs="*",
        metavar="LABEL",
        help="also measure classification among these labels (with none listed: the task's "
        "outputs)",
    )
    add("--templates", nargs="+", metavar="TEXT", help="two or more prompt templates to compare")
    add(
        "--shuffle",
        action="store_true",
        help="measure how much the order of the demonstrations changes the answer's probability",
    )
    _common.add_sizes_option(parser)
    for name, (kind_of_number, text) in _NUMBERS.items():
        add(
            f"--{name.replace('_', '-')}",
            type=kind_of_number,
            metavar="N" if kind_of_number is int else "P",
            help=text,
        )
    _common.add_sharp_option(parser)
    _common.add_seed_option(parser)
    add(
        "-o",
        "--output",
        default="report.html",
        metavar="FILE",
        help="the report (default: %(default)s); the results go beside it, as NAME.study.json",
    )
    _common.add_overwrite_option(parser)
    add("--csv", metavar="FOLDER", help="also save every table as CSV in this folder")
    add(
        "--checkpoint",
        metavar="FILE",
        help="store finished work here, so that the study can resume or be extended (default: "
        "NAME.checkpoint.jsonl)",
    )
    add("--scheduler", metavar="ADDRESS", help="run on this dask.distributed cluster")
    _model_options.add_options(parser, servers=True)


@contextmanager
def _executor(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    with needs_extra("cluster"):
        from distributed import Client
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address!r}: {error}") from None
    with client:
        if not client.nthreads():
            warnings.warn(f"the scheduler at {address} has no workers yet; waiting", stacklevel=1)
        yield client.get_executor(pure=False)


def _as_options(values: dict[str, Any]) -> str:
    words: list[object] = []
    for name, value in values.items():
        words += [f"--{name.replace('_', '-')}", *(value if isinstance(value, list) else [value])]
    return " ".join(map(str, words))


def run(arguments: argparse.Namespace) -> int:
    """Run the study, and save its results and its report."""
    from iclbounds import studies
    from iclbounds.cli import _growing
    from iclbounds.runs.lock import locked
    from iclbounds.runs.store import CheckpointError, SecondLookError
    from iclbounds.studies.export import earlier_tables, holds_tables_of, table_files
    from iclbounds.studies.report.page import report_page

    task = _common.read_and_show_task(arguments.task, arguments)
    queries = arguments.queries and _common.read_and_show_task(arguments.queries, arguments)
    stems = [Path(file).stem for file in arguments.candidate]
    names = stems if len(set(stems)) == len(stems) else arguments.candidate
    candidates = {
        name: _common.read_and_show_task(file, arguments)
        for name, file in zip(names, arguments.candidate, strict=True)
    }
    report = _common.html_path(arguments.output)
    results = report.with_suffix(".study.json")
    checkpoint = as_path(arguments.checkpoint or report.with_suffix(".checkpoint.jsonl"))
    # A study that replaces a finished one works here, until all files can be replaced together.
    replacement = report.with_suffix(".next.jsonl")
    for file in filter(None, (arguments.task, arguments.queries, *arguments.candidate)):
        _common.refuse_same_file(task=file, report=report, results=results, checkpoint=checkpoint)
        _common.refuse_same_file(task=file, checkpoint=replacement)
        if arguments.csv and as_path(file).resolve().parent == as_path(arguments.csv).resolve():
            raise InputError(f"--csv needs a folder of its own, since a table could replace {file}")
    check_writable(report)
    check_writable(results)
    tables = earlier_tables(arguments.csv) if arguments.csv else []
    growth = None if arguments.overwrite else _growing.growth(results, checkpoint, vars(arguments))
    earlier, kept = growth or (None, {})
    if earlier is None:
        _common.refuse_to_replace(arguments, report, results, *tables[:1])
    elif tables and not holds_tables_of(earlier, tables):
        _common.refuse_to_replace(arguments, *tables[:1])
    if arguments.csv:
        make_folder(arguments.csv)

    if kept:
        _common.notify(f"Extending {results}, which keeps {_as_options(kept)}")
    numbers = {name: getattr(arguments, name) for name in (*_NUMBERS, "n_demos")} | kept
    model, model_options = _model_options.chosen_model(arguments)
    with ExitStack() as held:
        run_study = functools.partial(
            studies.run_study,
            model,
            task,
            correct=arguments.correct,
            incorrect=arguments.incorrect,
            queries=queries,
            queries_name=arguments.queries and Path(arguments.queries).name,
            each_once=arguments.each_once,
            candidates=candidates,
            fixed_orders=arguments.fixed_orders,
            labels=True if arguments.labels == [] else arguments.labels,
            templates=arguments.templates
            and list(map(_model_options.unescaped, arguments.templates)),
            shuffle=arguments.shuffle,
            task_name=Path(arguments.task).name,
            rng=arguments.seed,
            sharp=arguments.sharp,
            model_options=model_options,
            executor=held.enter_context(_executor(arguments.scheduler)),
            progress=True,
            **{name: value for name, value in numbers.items() if value is not None},
        )
        files: dict[Path, bytes] = {}
        removed: set[Path] = set()
        try:
            study = run_study(checkpoint=checkpoint)
        except SecondLookError:  # a fresh start would draw the same prompts
            raise
        except CheckpointError:
            is_ours = arguments.overwrite and not arguments.checkpoint
            if not (is_ours and _growing.is_finished(checkpoint, results)):
                raise
            held.enter_context(locked(checkpoint.resolve()))
            study = run_study(checkpoint=replacement)
            files, removed = {checkpoint: replacement.read_bytes()}, {replacement}
        if earlier is None or not _growing.holds(study, earlier):
            # Another run may have ended meanwhile.
            _common.refuse_to_replace(arguments, report, results)
        files |= {results: as_json(study.to_dict()), report: report_page(study)}
        new_tables, old_tables = table_files(study, arguments.csv) if arguments.csv else ({}, set())
        with _common.saving(files | new_tables, removed | old_tables):
            if arguments.json:
                _common.print_json(study)
            else:
                print("\n\n".join(map(printable, study.answers)))
    _common.notify(f"Report saved to {report}, and results to {results}")
    return 0
