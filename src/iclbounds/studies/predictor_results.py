"""A model beside the exact Bayesian predictor: Theorem 4.3 and Corollary 4.5, measured."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from iclbounds.confidence.ranks import quantile_rank
from iclbounds.core.bound import Bound
from iclbounds.core.checks import Floats
from iclbounds.core.printing import confidence, log_rounded_up, rounded_down, rounded_up
from iclbounds.core.strict_json import strict
from iclbounds.core.table import format_table
from iclbounds.studies.curves import Curve
from iclbounds.studies.engine.jobs import Row

_HEADINGS = {
    "format": "format",
    "formats": "formats",
    "n_demos": "N",
    "predictor_error": "predictor's error",
    "predictor_quantile": "its quantile",
    "predictor_bound": "guarantee",
    "eq117": "Eq. 117, paper's",
    "model_error": "model's distance",
    "model_error_bound": "at most",
    "order_gap": "at least",
    "sensitivity": "sensitivity",
    "direct": "our best",
    "sharp": "Eq. 31, sharp",
    "paper": "Eq. 31, paper's",
}
_OUR_BEST = ("predictor_bound", "model_error_bound", "direct")
_OTHER_BOUNDS = ("eq117", "sharp", "paper")


@dataclass(frozen=True, eq=False, repr=False)
class PredictorComparison:
    """The result of `compare_to_predictor`. Print it for two tables.

    Each dict is by format, or by pair of formats, and has an entry for each N. Those of one curve
    hold together with probability 1 − δ. q is the model's probability of the answer, and q* the
    exact predictor's.

    Attributes
    ----------
    n_demos : tuple of int
    predictor_error : dict of Curve
        The distance from q* to the true task's probability, the left side of Eq. 27.
    predictor_bound : dict of Bound
        `finite_sample_bound` on that error for one prompt, at δ for each N. So it bounds the
        error's 1 − δ quantile, and not its mean. It is 1 where the predictor need not converge.
    eq117 : dict of Bound
        The paper's asymptotic bound on it, in formats 1 to 5 and where its rate is finite. Its
        A_max is that of the format's own instructions.
    model_error : dict of Curve
        abs(q − q*).
    order_gap : dict of ndarray
        A lower confidence bound on E abs(q(z) − q(z′))/2, where z′ is z shuffled. No
        exchangeable predictor, which ignores the order, is nearer to the model than this. One for
        dependent demonstrations, such as the filter of a hidden Markov model, can be.
    sensitivity : dict of Curve
        abs(q(i) − q(i′)), the left side of Eq. 30.
    sensitivity_bounds : dict
        For each pair, Bounds on its mean: "paper" is Eq. 31 with valid bounds for its two
        means, "sharp" its sharp form, and "direct" the curve's own bound.
    delta : float
    metadata : dict
        The model's.
    """

    n_demos: tuple[int, ...]
    predictor_error: Mapping[int, Curve]
    predictor_bound: Mapping[int, Bound]
    eq117: Mapping[int, Bound]
    model_error: Mapping[int, Curve]
    order_gap: Mapping[int, Floats]
    sensitivity: Mapping[tuple[int, int], Curve]
    sensitivity_bounds: Mapping[tuple[int, int], Mapping[str, Bound]]
    delta: float
    metadata: Mapping[str, Any]

    def _format_rows(self) -> Iterator[Row]:
        for format, curve in self.model_error.items():
            errors = self.predictor_error[format].samples
            quantiles = np.sort(errors, axis=0)[quantile_rank(len(errors), self.delta) - 1]
            for i, n in enumerate(self.n_demos):
                yield {
                    "format": format,
                    "n_demos": n,
                    "predictor_error": self.predictor_error[format].mean[i],
                    "predictor_quantile": quantiles[i],
                    "predictor_bound": float(self.predictor_bound[format][i]),
                    "eq117": self.eq117[format][i] if format in self.eq117 else None,
                    "model_error": curve.mean[i],
                    "model_error_bound": float(curve.bounds[i]),
                    "order_gap": self.order_gap[format][i],
                }

    def _pair_rows(self) -> Iterator[Row]:
        for (a, b), curve in self.sensitivity.items():
            for i, n in enumerate(self.n_demos):
                bounds = {
                    key: float(each[i]) for key, each in self.sensitivity_bounds[a, b].items()
                }
                yield {
                    "formats": f"{a} and {b}",
                    "n_demos": n,
                    "sensitivity": curve.mean[i],
                    **bounds,
                }

    def to_dict(self) -> dict[str, Any]:
        """Return both tables, under "formats" and "pairs", as strict JSON."""
        tables = {"formats": list(self._format_rows()), "pairs": list(self._pair_rows())}
        return strict({**tables, "delta": self.delta, "metadata": self.metadata})

    def __repr__(self) -> str:
        n_prompts = len(next(iter(self.model_error.values())).samples)
        parts = [
            f"Means over {n_prompts} prompts. In one format, the bounds in a column hold together "
            f"with {confidence(self.delta)} confidence.",
            "The exact predictor's error, and the model's distance from that predictor:",
            _table(list(self._format_rows())),
            f"The guarantee is on the error's {confidence(self.delta)} quantile, and rare prompts "
            "can put the mean above it.\nEq. 117 holds only from some unknown N on.",
            "The last column is the order gap: no exchangeable predictor is nearer to this model.\n"
            "A Bayesian predictor that heeds the order of the demonstrations may be.",
        ]
        if self.sensitivity:
            parts += ["The effect of a wrong instruction:", _table(list(self._pair_rows()))]
        return "\n".join(parts)


def _cell(column: str, value: Any) -> str:
    if value is None:
        return "-"
    if column in _OUR_BEST:
        return rounded_up(value) if value < 1 else "nothing below 1"
    if column in _OTHER_BOUNDS:
        text = log_rounded_up(value.log) if isinstance(value, Bound) else rounded_up(value)
        return text if value < 1 else f"{text} (vacuous)"
    if column == "order_gap":
        return rounded_down(value)
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _table(rows: list[Row]) -> str:
    cells = [[_cell(*item) for item in row.items()] for row in rows]
    return format_table([[_HEADINGS[column] for column in rows[0]], *cells])
