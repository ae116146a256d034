"""The result of a study: its measurements, and the tables that follow from them."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from iclbounds.confidence.upper_bounds import mean_bound
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.printing import printable
from iclbounds.core.strict_json import strict
from iclbounds.files.versioned import envelope
from iclbounds.studies import _answers
from iclbounds.studies.curves import Curve, compare_candidates
from iclbounds.studies.plan import FORMAT_PAIRS, Row

FORMAT_VERSION = 1
GRADIENT_NORMS = ("prob_norm", "log_prob_norm", "token_norm")


def _grouped(rows: list[Row], *columns: str) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[column] for column in columns)].append(row)
    return groups


def _column(rows: list[Row], name: str) -> Floats:
    return np.array([row[name] for row in rows], dtype=float)


@dataclass(frozen=True, repr=False)
class Study:
    """The result of `run_study` or `read_study`. Print it for the answers.

    For another tolerance, use ``dataclasses.replace(study, tolerance=0.05)``.

    Attributes
    ----------
    settings, metadata : dict
        What was asked for, and the model's `LanguageModel.metadata`.
    measurements : dict
        The rows that the model gave, by table.
    delta, tolerance : float

    Examples
    --------
    >>> from iclbounds.adapters import LanguageModel
    >>> from iclbounds.studies import run_study
    >>> lm = LanguageModel.load("HuggingFaceTB/SmolLM2-135M")
    >>> list(run_study(lm, [("go", "went"), ("eat", "ate")], n_prompts=2).tables["loss"][0])
    ['format', 'n_demos', 'n_prompts', 'mean', 'bound']
    """

    settings: dict[str, Any]
    metadata: dict[str, Any]
    measurements: dict[str, list[Row]]
    delta: float
    tolerance: float

    def __post_init__(self) -> None:
        checks.real("delta", self.delta, checks.OPEN_UNIT)
        checks.real("tolerance", self.tolerance, checks.OPEN_UNIT)

    def _losses(self, table: str, by: str, width: int) -> dict[Any, Floats]:
        """Return 1 − q for each group, with a row for each prompt."""
        groups = _grouped(self.measurements.get(table, []), by)
        return {
            key: checks.frozen(0 - np.expm1(_column(rows, "log_prob")).reshape(-1, width))
            for (key,), rows in groups.items()
        }

    @functools.cached_property
    def loss(self) -> dict[int, Curve]:
        """The curve of 1 − q for each format; 0 stands for no instruction."""
        sizes = tuple(self.settings["n_demos"])
        losses = self._losses("samples", "format", len(sizes))
        return {format: Curve(sizes, each, self.delta) for format, each in losses.items()}

    @functools.cached_property
    def sensitivity(self) -> dict[tuple[int, int], Curve]:
        """The curve of Eq. 30's left side for the formats (1, 2), (3, 4) and (5, 6)."""
        loss = self.loss
        return {
            (a, b): Curve(loss[a].n_demos, np.abs(loss[a].samples - loss[b].samples), self.delta)
            for a, b in FORMAT_PAIRS
            if a in loss and b in loss
        }

    @functools.cached_property
    def tables(self) -> dict[str, list[Row]]:
        """Every summary and measurement as a list of rows, for ``pandas.DataFrame``."""
        by_ordering = self._losses("orderings", "candidate", self.settings["n_orderings"])
        held_out = {name: each.mean(axis=1) for name, each in by_ordering.items()}
        summaries = {
            "loss": [{"format": f, **row} for f, c in self.loss.items() for row in _points(c)],
            "sensitivity": list(self._sensitivity_rows()),
            "fits": list(self._fit_rows()),
            "mean_gradients": list(self._gradient_rows()),
            "candidates": list(self._candidate_rows(held_out)),
            "comparisons": compare_candidates(held_out, self.delta),
        }
        return strict(
            {name: rows for name, rows in (summaries | self.measurements).items() if rows}
        )

    def _sensitivity_rows(self) -> Iterator[Row]:
        for (a, b), curve in self.sensitivity.items():
            beside = zip(_points(curve), self.loss[a].mean, self.loss[b].mean, strict=True)
            for row, right, wrong in beside:
                yield {
                    "formats": f"{a} and {b}",
                    **row,
                    "loss_correct": right,
                    "loss_incorrect": wrong,
                }

    def _fit_rows(self) -> Iterator[Row]:
        curves = {f"loss, {_answers.format_name(f)}": curve for f, curve in self.loss.items()}
        curves |= {f"sensitivity, {a} and {b}": c for (a, b), c in self.sensitivity.items()}
        for name, curve in curves.items():
            if (fit := curve.fit) is not None:
                row: Row = {"curve": name}
                for key, (low, high) in fit.intervals.items():
                    row |= {key: getattr(fit, key), f"{key}_low": low, f"{key}_high": high}
                yield row | {
                    "exponential_error": fit.held_out_error["exponential"],
                    "power_law_error": fit.held_out_error["power law"],
                    "verdict": fit.verdict,
                    "caveat": "ESTIMATED",
                }

    def _gradient_rows(self) -> Iterator[Row]:
        groups = _grouped(self.measurements.get("gradients", []), "format", "n_demos")
        for (format, n), rows in groups.items():
            norms = {name: _column(rows, name).mean() for name in GRADIENT_NORMS}
            yield {"format": format, "n_demos": n, "n_prompts": len(rows), **norms}

    def _candidate_rows(self, held_out: dict[str, Floats]) -> Iterator[Row]:
        paths = _grouped(self.measurements.get("paths", []), "candidate")
        for name in sorted(held_out, key=lambda name: held_out[name].mean()):
            own = paths.get((name,), [])
            own_slopes = [row["model_slope"] for row in own if row.get("model_slope") is not None]
            yield {
                "candidate": name,
                "n_demos": len(self.settings["candidates"][name]),
                "mean": held_out[name].mean(),
                "bound": mean_bound(held_out[name], delta=self.delta / len(held_out)).value,
                "estimated_slope": np.median(_column(own, "slope")) if own else None,
                "model_slope": np.median(own_slopes) if own_slopes else None,
                "share_converged": _column(own, "converged").mean() if own else None,
                "anchor_loss": _column(own, "anchor_loss").mean() if own else None,
            }

    @property
    def answers(self) -> list[str]:
        """The findings in plain sentences."""
        return _answers.answers(self)

    def to_dict(self) -> dict[str, Any]:
        """Return the answers, settings and tables as strict JSON: what `write_study` stores."""
        names = ("answers", "delta", "tolerance", "settings", "metadata", "tables")
        return envelope("study", FORMAT_VERSION, strict({n: getattr(self, n) for n in names}))

    def __repr__(self) -> str:
        return "\n".join(map(printable, self.answers))


def _points(curve: Curve) -> Iterator[Row]:
    for n, mean, bound in zip(curve.n_demos, curve.mean, curve.bounds.value, strict=True):
        yield {"n_demos": n, "n_prompts": len(curve.samples), "mean": mean, "bound": bound}
