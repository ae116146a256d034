"""`iclbounds demo`."""

import argparse
import os

from iclbounds.cli import _common, _demo_figure
from iclbounds.cli._demo_formats import describe_formats, describe_wrong_instruction, format_rows
from iclbounds.cli._demo_network import network_rows, recorded_network
from iclbounds.cli._demo_samples import COVERAGE, audits_of, recorded_path, recorded_samples
from iclbounds.cli._demo_theorems import describe_theorems, theorems_as_json
from iclbounds.paths.audit import ESTIMATE_NOTE, Audit, audit, describe_audits

NAME = "demo"
SUMMARY = "compare each theorem with a real model; needs no torch and no network"

# scripts/record_demo.sh records these.
_PATHS = {
    "eq11": "Ambiguous demonstrations (Eq. 11)",
    "eq12": "Identifying demonstrations (Eq. 12)",
    "new_query": "Same demonstrations, query respelt",
}
_KEY = """The anchor is a prompt that the model knows, and the path is the line from its
embeddings to the test prompt's. Brackets mark the answer that is scored. The first two
test prompts are the paper's examples, whose task is a country's largest city.
  coverage       the share of the path that is assumed to be pretraining data
  pretrain loss  the largest loss on that share
  l              the steepest slope of the loss on the path
  n              the degree of the surrogate, the polynomial that the proof fits to the loss
  sharp          the paper's proof with the best constants"""
_NEXT = """Next: iclbounds study TASK.csv --model NAME   guarantees for your own task
      iclbounds demo --steps                  where the proof loses its accuracy
      iclbounds verify                        test each statement of the paper"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument(
        "--steps", action="store_true", help="show the proof's steps and all six prompt formats"
    )
    _common.add_coverage_option(parser, f"{COVERAGE}; implies --steps")
    _common.add_plot_option(parser, f" (default: {_demo_figure.NAME}, or none with --json)")
    _common.add_overwrite_option(parser)


def _describe(title: str, result: Audit) -> str:
    lines = [f"== {title} =="]
    for end in ("anchor", "test"):
        prompt = result.samples.metadata[end]
        pairs = [*prompt["demos"], (prompt["query"], f"[{prompt['answer']}]")]
        lines.append(f"{end + ':':8}" + ", ".join(f"{x} -> {y}" for x, y in pairs))
    return "\n".join([*lines, describe_audits([result])])


def _describe_steps(audits: dict[str, Audit], coverage: float) -> str:
    opening = (
        f"Theorem 2.3 on recorded paths\n{_common.describe_source(audits['eq11'].samples)}The "
        f"coverage cannot be measured. It is assumed to be {coverage:g}; set it with --coverage."
    )
    paths = [_describe(title, audits[name]) for name, title in _PATHS.items()]
    return "\n\n".join([opening, _KEY, *paths, ESTIMATE_NOTE, describe_formats()])


def _describe_first_look(model: str, figure: str | None) -> str:
    table = describe_theorems(audits_of(recorded_samples()), network_rows(recorded_network()))
    notes = describe_wrong_instruction()
    if figure is not None:
        notes += f"\nThe figure shows Theorem 2.3 at three prompts of {model}."
    return f"{table}\n\n{notes}\n{_NEXT}"


def run(arguments: argparse.Namespace) -> int:
    """Compute the bounds from the recorded samples, and draw the paths."""
    figure = arguments.plot
    _common.refuse_to_replace(arguments, figure)
    if figure is None and not arguments.json and os.access(".", os.W_OK):
        figure = _demo_figure.NAME if arguments.overwrite else _demo_figure.free_name()
    _common.check_plot(figure)
    coverage = COVERAGE if arguments.coverage is None else arguments.coverage
    audits = {name: audit(recorded_path(name), coverage=coverage) for name in _PATHS}
    if arguments.json:
        theorems = theorems_as_json(audits_of(recorded_samples()))
        network = {name: row._asdict() for name, row in network_rows(recorded_network()).items()}
        _common.print_json(
            {"paths": audits, "formats": format_rows(), "theorems": theorems, "network": network}
        )
    elif arguments.steps or arguments.coverage is not None:
        print(_describe_steps(audits, coverage), flush=True)
    else:
        print(_describe_first_look(audits["eq11"].samples.metadata["model"], figure), flush=True)
    if figure is not None:
        titled = {_PATHS[name]: result for name, result in audits.items()}
        _demo_figure.save_figure(titled, figure, signed=arguments.plot is None)
    return 0
