"""`iclbounds demo`."""

import argparse
import os
from importlib import resources
from typing import Any

from iclbounds.bayes.guarantees import NoConvergenceError, demos_needed
from iclbounds.bayes.model import TaskModel
from iclbounds.cli import _common
from iclbounds.core.table import format_table
from iclbounds.files.path_files import read_path
from iclbounds.paths.audit import ESTIMATE_NOTE, Audit, audit, describe_audits
from iclbounds.paths.samples import PathSamples

NAME = "demo"
SUMMARY = "audit recorded paths and compare the six prompt formats; needs no torch and no network"

_ASSUMED_COVERAGE = 0.25
_FIGURE = "iclbounds-demo.png"
# scripts/record_demo.sh records these.
_PATHS = {
    "eq11": "Eq. 11: ambiguous demonstrations",
    "eq12": "Eq. 12: identifying demonstrations",
    "new_query": "Same demonstrations, query respelt",
}
_LABEL_NOISE = 0.5
_FORMATS: list[tuple[int, str, dict[str, Any]]] = [
    (1, "'plus', once", {"instruction": "plus"}),
    (2, "'minus', once", {"instruction": "minus"}),
    (3, "'plus', repeated, counted once", {"instruction": "plus"}),
    (4, "'minus', repeated, counted once", {"instruction": "minus"}),
    (5, "'plus' or 'sum'", {"instruction_probs": {"plus": 0.5, "sum": 0.5}}),
    (6, "'minus' or 'times'", {"instruction_probs": {"minus": 0.5, "times": 0.5}}),
    (6, "'minus' or 'difference'", {"instruction_probs": {"minus": 0.5, "difference": 0.5}}),
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    _common.add_coverage_option(parser, str(_ASSUMED_COVERAGE))
    _common.add_plot_option(parser, f" (default: {_FIGURE}, or none with --json)")


def _recorded(name: str) -> PathSamples:
    with resources.as_file(resources.files("iclbounds.cli") / "recorded" / f"{name}.json") as file:
        return read_path(file)


def _describe(title: str, result: Audit) -> str:
    lines = [f"== {title} =="]
    for end in ("anchor", "test"):
        prompt = result.samples.metadata[end]
        pairs = [*prompt["demos"], (prompt["query"], f"[{prompt['answer']}]")]
        lines.append(f"{end + ':':8}" + ", ".join(f"{x} -> {y}" for x, y in pairs))
    return "\n".join([*lines, describe_audits([result])])


def _formats() -> list[dict[str, Any]]:
    """Return what each format needs on noisy addition, and what happens when none suffices."""
    model = TaskModel.arithmetic(noise=_LABEL_NOISE)
    rows = []
    for format, shown, instructions in _FORMATS:
        row: dict[str, Any] = {"format": format, "instructions": shown, "demos_needed": None}
        try:
            row["demos_needed"] = demos_needed(
                model, true_task="add", tolerance=0.01, delta=0.05, **instructions
            )
        except NoConvergenceError as error:
            row["reason"] = str(error).partition(": ")[2]
        rows.append(row)
    return rows


def _describe_formats() -> str:
    table = [["format", "instructions", "demonstrations"]]
    for row in _formats():
        needed = f"never: {row['reason']}" if "reason" in row else str(row["demos_needed"])
        table.append([str(row["format"]), row["instructions"], needed])
    return (
        "== The six prompt formats ==\n"
        f"The exact Bayesian predictor on addition, with {_LABEL_NOISE:.0%} of the labels wrong.\n"
        f"Demonstrations that keep its error under 0.01, with 95% confidence:\n"
        + format_table(table)
    )


def run(arguments: argparse.Namespace) -> int:
    """Audit the recorded paths, and draw them."""
    figure = arguments.plot
    if figure is None and not arguments.json and os.access(".", os.W_OK):
        figure = _FIGURE
    _common.check_plot(figure)
    coverage = _ASSUMED_COVERAGE if arguments.coverage is None else arguments.coverage
    audits = {name: audit(_recorded(name), coverage=coverage) for name in _PATHS}
    if arguments.json:
        _common.print_json({"paths": audits, "formats": _formats()})
    else:
        print("Theorem 2.3 on recorded paths")
        print(_common.describe_source(audits["eq11"].samples), end="")
        print(f"Coverage cannot be measured. {coverage:g} is assumed here; try --coverage.\n")
        for name, title in _PATHS.items():
            print(_describe(title, audits[name]), end="\n\n")
        print(f"{ESTIMATE_NOTE}\n\n{_describe_formats()}", flush=True)
    _common.save_plot(
        "plot_audit", {_PATHS[name]: result for name, result in audits.items()}, figure
    )
    return 0
