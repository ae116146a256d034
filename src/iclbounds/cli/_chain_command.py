"""`iclbounds chain`."""

import argparse
import reprlib
from pathlib import Path

from iclbounds.cli import _common, _model_options
from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.printing import printable
from iclbounds.core.prompt import Prompt
from iclbounds.files.atomic import as_path, check_writable
from iclbounds.files.tasks import read_chains

NAME = "chain"
SUMMARY = (
    "bound a model's error on the chains of thought in a file, and compare it with answering "
    "directly"
)

_Input = str | dict[str, object]
_Problem = tuple[_Input, tuple[str, ...], str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("file", metavar="FILE", help="questions, each with its steps in a list or on lines")
    _common.add_input_option(parser)
    add(
        "--steps-column",
        action="append",
        metavar="NAME",
        help="the name or number of the column of steps; may be repeated (default: steps, "
        "answer, ...)",
    )
    _common.add_table_options(parser)
    add(
        "--step-separator",
        default=r"\n",
        metavar="TEXT",
        help="the text between steps, in the file and in prompts (default: '%(default)s')",
    )
    add(
        "--final-answer",
        metavar="REGEX",
        help="picks the answer out of any solution, as in '#### (.+)' (default: the last step)",
    )
    add(
        "--max-tokens",
        type=int,
        metavar="N",
        help="the most tokens that a generated chain may have (default: 512 or more)",
    )
    add(
        "--n-demos",
        type=int,
        default=4,
        metavar="N",
        help="rows to use as demonstrations (default: 4)",
    )
    add(
        "--n-problems",
        type=int,
        metavar="N",
        help="problems to ask, drawn at random (default: all other rows)",
    )
    _common.add_delta_option(parser)
    _common.add_sharp_option(parser)
    _common.add_seed_option(parser)
    add(
        "-o",
        "--output",
        default="chain.html",
        metavar="FILE",
        help="the report (default: %(default)s)",
    )
    _common.add_overwrite_option(parser)
    add(
        "--checkpoint",
        metavar="FILE",
        help="store finished work here (default: NAME.checkpoint.jsonl, removed at the end)",
    )
    _model_options.add_options(parser, servers=True, template=r"Q: {x}\nA: {y}", separator=r"\n\n")


def _with_final_answer(
    row: int, x: _Input, steps: tuple[str, ...], pattern: str | None
) -> _Problem:
    """Return a question, its steps and its answer. The last step holds nothing but the answer."""
    from iclbounds.studies.chains.final_answers import compiled, last_match

    if pattern is None:
        return x, steps, steps[-1]
    picker, solution = compiled(pattern, "--final-answer"), "\n".join(steps)
    if (answer := last_match(picker, solution)) is None:
        raise InputError(
            f"--final-answer {pattern!r} finds nothing in the solution of row {row}, "
            f"{reprlib.repr(solution)}"
        )
    ends_in_it = any(match[0] == steps[-1] for match in picker.finditer(steps[-1]))
    return x, steps if ends_in_it else (*steps, answer), answer


def _sort_key(problem: _Problem) -> tuple[object, ...]:
    x, steps, answer = problem
    return tuple(map(str, x.values())) if isinstance(x, dict) else x, steps, answer


def _split(problems: list[_Problem], arguments: argparse.Namespace) -> tuple[list[_Problem], ...]:
    """Return the demonstrations and the problems to ask, none of which is a demonstration's."""
    from iclbounds.studies.same_inputs import identity_under

    identity = identity_under(_model_options.unescaped(arguments.template))
    n_demos = checks.count("--n-demos", arguments.n_demos)
    ordered = sorted(problems, key=_sort_key)
    rows = [ordered[i] for i in checks.generator(arguments.seed).permutation(len(ordered))]
    shown = {identity(x) for x, _, _ in rows[:n_demos]}
    rest = [row for row in rows[n_demos:] if identity(row[0]) not in shown]
    if not rest:
        raise InputError(
            f"{n_demos} demonstrations leave none of the {len(rows)} rows to ask; lower --n-demos"
        )
    if arguments.n_problems is not None:
        rest = rest[: checks.count("--n-problems", arguments.n_problems, 1, len(rest))]
    return rows[:n_demos], rest


def run(arguments: argparse.Namespace) -> int:
    """Measure the chains and the direct answers, and write the report."""
    from iclbounds import studies
    from iclbounds.studies.report.page import report_page

    report = _common.html_path(arguments.output)
    checkpoint = arguments.checkpoint or report.with_suffix(".checkpoint.jsonl")
    _common.refuse_same_file(task=arguments.file, report=report, checkpoint=checkpoint)
    check_writable(report)
    _common.refuse_to_replace(arguments, report)
    rows = read_chains(
        arguments.file,
        input_column=_common.one_or_several(arguments.input_column),
        steps_column=_common.one_or_several(arguments.steps_column),
        step_separator=_model_options.unescaped(arguments.step_separator),
        **_common.table_options(arguments),
    )
    _common.show_first_row(arguments.file, rows)
    pattern = arguments.final_answer
    problems = [_with_final_answer(row, *each, pattern) for row, each in enumerate(rows, 1)]
    shown, asked = _split(problems, arguments)
    solved, answered = [(x, steps) for x, steps, _ in shown], [(x, y) for x, _, y in shown]
    model, model_options = _model_options.chosen_model(arguments)
    name = Path(arguments.file).name
    result = studies.compare_chains(
        model,
        {name: [Prompt(solved, x, steps) for x, steps, _ in asked]},
        direct=[Prompt(answered, x, y) for x, _, y in asked],
        final_answer=pattern,
        max_tokens=arguments.max_tokens,
        delta=arguments.delta,
        sharp=arguments.sharp,
        model_options=model_options,
        checkpoint=checkpoint,
        progress=True,
    )
    _common.refuse_to_replace(arguments, report)  # another run may have ended meanwhile
    finished = [] if arguments.checkpoint else [as_path(checkpoint)]
    with _common.saving({report: report_page(result)}, finished):
        if arguments.json:
            _common.print_json(result)
        else:
            print(printable(f"{result.chains[name]}\n\n{result}", keep="\n"))
    _common.notify(f"Report saved to {report}")
    return 0
