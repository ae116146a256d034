"""The demo's part on the six prompt formats."""

from typing import Any

from iclbounds.bayes.demos.guarantees import demos_necessary, demos_needed
from iclbounds.bayes.model import TaskModel
from iclbounds.core.errors import NoConvergenceError
from iclbounds.core.table import format_table

_ASKED: dict[str, Any] = {"true_task": "add", "tolerance": 0.01, "delta": 0.05}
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


def format_rows() -> list[dict[str, Any]]:
    """Return what each format needs on noisy addition, and what happens when none suffices."""
    model = TaskModel.arithmetic(noise=_LABEL_NOISE)
    rows = []
    for format, shown, instructions in _FORMATS:
        row: dict[str, Any] = {"format": format, "instructions": shown, "demos_needed": None}
        try:
            row["demos_needed"] = demos_needed(model, **_ASKED, **instructions, sharp=True)
        except NoConvergenceError as error:
            row["reason"] = str(error).partition(": ")[2]
        rows.append(row)
    return rows


def describe_formats() -> str:
    """Return those rows as a table."""
    table = [["format", "instructions", "demonstrations"]]
    for row in format_rows():
        needed = f"never: {row['reason']}" if "reason" in row else str(row["demos_needed"])
        table.append([str(row["format"]), row["instructions"], needed])
    return (
        "== The six prompt formats ==\n"
        f"The exact Bayesian predictor on addition, with {_LABEL_NOISE:.0%} of the labels wrong.\n"
        "Demonstrations that suffice to keep it 99% sure of addition, in 95% of runs:\n"
        f"{format_table(table)}\n"
        "A repeated instruction counts as evidence once. In formats 5 and 6 it is drawn anew\n"
        "at each demonstration, and counts each time. A rival task's drift is how fast its\n"
        "log-odds fall per demonstration, so a rival with a negative drift wins."
    )


def describe_wrong_instruction() -> str:
    """Return one answer from both sides, in plain words."""
    model = TaskModel.arithmetic(noise=_LABEL_NOISE)
    least = demos_necessary(model, **_ASKED, instruction="minus")
    enough = demos_needed(model, **_ASKED, instruction="minus", sharp=True)
    return (
        f'Told "minus" and shown additions, {_LABEL_NOISE:.0%} of them wrong, the Bayes predictor '
        f"is 99%\nsure of addition in 95% of runs: {enough} examples suffice, and fewer than "
        f"{least} do not."
    )
