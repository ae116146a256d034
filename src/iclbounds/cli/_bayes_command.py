"""`iclbounds bayes`."""

import argparse
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from iclbounds.bayes.model import TaskModel
from iclbounds.cli import _common, _model_options
from iclbounds.core.errors import InputError

NAME = "bayes"
SUMMARY = "measure how far a model is from the exact Bayesian predictor, in the six formats"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add(
        "tasks",
        nargs="*",
        metavar="TASK_FILE",
        help="the true task, then the alternative tasks on the same inputs (default: the paper's "
        "arithmetic tasks)",
    )
    _common.add_column_options(parser, several=False)
    _common.add_table_options(parser)
    add(
        "--instruction",
        action="append",
        default=[],
        metavar="TASK=TEXT",
        help="an instruction for the task whose file is named TASK; give one or more per task",
    )
    add(
        "--noise",
        type=float,
        default=0.2,
        metavar="P",
        help="the probability of a wrong output (default: 0.2)",
    )
    _common.add_sizes_option(parser)
    add(
        "--formats",
        type=int,
        nargs="+",
        metavar="F",
        help="prompt formats, from 0 to 6 (default: 1 to 6)",
    )
    add("--n-prompts", type=int, default=200, metavar="N", help="prompts per format (default: 200)")
    _common.add_delta_option(parser)
    _common.add_sharp_option(parser)
    _common.add_seed_option(parser)
    add("--checkpoint", metavar="FILE", help="store finished work here, so that a run can resume")
    _common.add_plot_option(parser)
    _common.add_overwrite_option(parser)
    _model_options.add_options(parser, servers=True)


def _as_function(file: str, pairs: Sequence[tuple[Any, Any]]) -> dict[Any, Any]:
    table: dict[Any, Any] = {}
    for x, y in pairs:
        if table.setdefault(x, y) != y:
            raise InputError(f"{file}: the input {x!r} has two outputs, {table[x]!r} and {y!r}")
    return table


def _wordings(items: Sequence[str], tasks: Mapping[str, Any]) -> dict[str, list[str]] | None:
    found = defaultdict(list)
    for item in items:
        name, _, text = item.partition("=")
        if name not in tasks or not text.strip():
            raise InputError(
                f"--instruction must read TASK=TEXT, where TASK is one of {list(tasks)}; got "
                f"{item!r}"
            )
        found[name].append(text)
    if found and (missing := [name for name in tasks if name not in found]):
        raise InputError(
            f"if any task has an --instruction, every task needs one, but {missing[0]!r} has none"
        )
    return dict(found) or None


def _task_model(arguments: argparse.Namespace) -> TaskModel:
    """Return the model whose first task is the true one."""
    if not arguments.tasks:
        if arguments.instruction:
            raise InputError(
                "--instruction needs task files; the built-in arithmetic tasks have their own "
                "instructions"
            )
        return TaskModel.arithmetic(noise=arguments.noise)
    if len(arguments.input_column or []) > 1:
        raise InputError(
            "bayes takes one --input-column, since its tasks are tables over single inputs; join "
            "the columns into one"
        )
    tasks = {
        Path(file).stem: _as_function(file, _common.read_and_show_task(file, arguments))
        for file in arguments.tasks
    }
    if len(tasks) < max(2, len(arguments.tasks)):
        raise InputError("give the true task and at least one rival, in files with different names")
    truth = next(iter(tasks.values()))
    for name, rival in tasks.items():
        if missing := sorted(truth.keys() - rival.keys()):
            raise InputError(
                f"each rival needs an output for every input of the true task, and {name!r} lacks "
                f"{len(missing)} of the {len(truth)}, such as {missing[0]!r}"
            )
    return TaskModel.from_functions(
        {name: table.__getitem__ for name, table in tasks.items()},
        inputs=sorted(truth),
        noise=arguments.noise,
        instructions=_wordings(arguments.instruction, tasks),
    )


def run(arguments: argparse.Namespace) -> int:
    """Compare the model with the predictor."""
    from iclbounds.studies import compare_to_predictor

    for file in arguments.tasks or [None]:
        _common.refuse_same_file(task=file, plot=arguments.plot, checkpoint=arguments.checkpoint)
    _common.check_plot(arguments.plot)
    _common.refuse_to_replace(arguments, arguments.plot)
    task_model = _task_model(arguments)
    if not arguments.tasks and arguments.template == _model_options.USUAL_TEMPLATE:
        arguments.template = "{x[0]}, {x[1]} -> {y}"
    model, model_options = _model_options.chosen_model(arguments)
    result = compare_to_predictor(
        model,
        task_model,
        true_task=task_model.task_labels[0],
        n_demos=arguments.n_demos,
        formats=arguments.formats,
        n_prompts=arguments.n_prompts,
        delta=arguments.delta,
        rng=arguments.seed,
        sharp=arguments.sharp,
        model_options=model_options,
        checkpoint=arguments.checkpoint,
        progress=True,
    )
    if arguments.json:
        _common.print_json(result)
    else:
        print(result)
    _common.save_plot("plot_predictor", result, arguments.plot)
    return 0
