"""The demo's table: each theorem's bounds beside what was measured on a real model."""

from typing import Any, NamedTuple

import numpy as np

from iclbounds.cli._demo_network import NetworkRow
from iclbounds.cli._demo_samples import COVERAGE, Audits
from iclbounds.confidence.ranks import quantile_rank
from iclbounds.core.bound import Bound, Caveat
from iclbounds.core.printing import confidence, rounded_up
from iclbounds.core.table import format_table
from iclbounds.paths.wording import nothing_below

_QUESTIONS = {
    "2.3": ("Loss on a new prompt, proven", "Thm 2.3"),
    "3.1": ("Error of a chain of thought", "Thm 3.1"),
    "4.3": ("Error of the Bayes predictor", "Thm 4.3"),
    "4.5": ("Effect of a wrong instruction", "Cor 4.5"),
    "4.7": ("Loss under mixed instructions", "Thm 4.7"),
}
_MARKS = {Caveat.ESTIMATED: "*", Caveat.ASYMPTOTIC: "+"}
_LIMIT = "^"
_CORRECT, _INCORRECT = 1, 2  # the formats


class TheoremRow(NamedTuple):
    """A measured value, the paper's bound on it in its best form, and our best."""

    measured: float
    paper: Bound
    best: Bound


def theorem_rows(audits: Audits) -> dict[str, TheoremRow]:
    """Return a row for each theorem. Those of the predictor are at the largest N."""
    path, chain, predictor, cube = audits
    errors = np.sort(predictor.predictor_error[_INCORRECT].samples[:, -1])
    sensitivity = predictor.sensitivity_bounds[_CORRECT, _INCORRECT]
    return {
        "2.3": TheoremRow(path.measured, path.bounds["paper_best"], path.bounds["lipschitz"]),
        "3.1": TheoremRow(chain.measured, chain.sums["paper_best"], chain.bounds["lipschitz"]),
        "4.3": TheoremRow(
            errors[quantile_rank(errors.size, predictor.delta) - 1],
            predictor.eq117[_INCORRECT][-1],
            predictor.predictor_bound[_INCORRECT][-1],
        ),
        "4.5": TheoremRow(
            predictor.sensitivity[_CORRECT, _INCORRECT].mean[-1],
            sensitivity["paper"][-1],
            sensitivity["direct"][-1],
        ),
        "4.7": TheoremRow(
            float(cube.measured), cube.bounds["paper_best"], cube.bounds["lipschitz"]
        ),
    }


def theorems_as_json(audits: Audits) -> dict[str, Any]:
    """Return the model's metadata and the rows."""
    rows = {name: row._asdict() for name, row in theorem_rows(audits).items()}
    return {"metadata": audits.predictor.metadata, "coverage": COVERAGE, "theorems": rows}


def _cell(bound: Bound, digits: int = 2) -> str:
    marks = "".join(mark for caveat, mark in _MARKS.items() if caveat in bound.caveats)
    text = rounded_up(float(bound), digits)
    return (f"{float(text):,.0f}" if float(text) >= 100 else text) + marks


def describe_theorems(audits: Audits, network: dict[str, NetworkRow]) -> str:
    """Return the table, with what a reader needs who has not seen the paper."""
    rows = [["", "from", "measured", "the paper", "our best"]]
    for name, (measured, paper, best) in theorem_rows(audits).items():
        ours = nothing_below(best) if best.vacuous else _cell(best) + _LIMIT * (name == "4.5")
        rows.append([*_QUESTIONS[name], f"{measured:.2g}", _cell(paper), ours])
    records = audits.path.samples.metadata, audits.predictor.metadata
    first, others = (record["model"].rpartition("/")[2] for record in records)
    swap, regret = network["sensitivity"], network["regret"]
    assert swap.paper is not None
    cells = f"{swap.measured:.2g}", _cell(swap.paper), _cell(swap.best) + _LIMIT
    rows.append([*_QUESTIONS["4.5"], *cells])
    rows.append(["Total regret, in nats", "", f"{regret.measured:.3g}", "", _cell(regret.best, 3)])
    lines = format_table(rows).splitlines()
    lines.insert(-2, "On a small transformer, trained on a known mixture of 8 tasks:")
    table = "\n".join(lines)
    return (
        "What does theory promise about learning from the examples in a prompt?\n"
        f"Row 1 measures {first}, and rows 2, 4 and 5 measure {others}.\n"
        "All values but the regret lie in [0, 1], so a bound of 1 or more is vacuous.\n"
        f"Thms 2.3 and 3.1 assume a coverage of {COVERAGE}: that this share of the line from a\n"
        "known prompt to the new one was pretraining data. Nothing can prove that.\n"
        f"{table}\n"
        f"  * estimate   + asymptotic   {_LIMIT} from confidence limits, not a theorem\n"
        "Both Cor 4.5 rows, and our bound in the Thm 4.3 row, hold with "
        f"{confidence(audits.predictor.delta)} confidence."
    )
