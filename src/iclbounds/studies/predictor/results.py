"""A model beside the exact Bayesian predictor: Theorem 4.3 and Corollary 4.5, measured."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from iclbounds.confidence.ranks import quantile_rank
from iclbounds.confidence.upper_bounds import mean_bound
from iclbounds.core.bound import Bound, bound_from_dict
from iclbounds.core.checks import Floats
from iclbounds.core.printing import confidence, counted, log_rounded_up, rounded_down, rounded_up
from iclbounds.core.strict_json import strict
from iclbounds.core.table import format_table
from iclbounds.studies.curves import Curve, keep_bounds
from iclbounds.studies.result import Finding, Result
from iclbounds.studies.rows import Row, by_prompt, grouped

PAIRS = ((1, 2), (3, 4), (5, 6))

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
    "tight": "Cor. 4.5, tight",
    "sharp": "Eq. 31, sharp",
    "paper": "Eq. 31, paper's",
}
_OUR_BEST = ("predictor_bound", "model_error_bound", "direct")
_OTHER_BOUNDS = ("eq117", "tight", "sharp", "paper")


_ORDER_GAP = (
    "The last column is the order gap: no exchangeable predictor is nearer to this model.\n"
    "A Bayesian predictor that heeds the order of the demonstrations may be."
)


def order_gap(q: Floats, q_shuffled: Floats, delta: float, sharp: bool) -> Floats:
    """Return lower bounds on E abs(q − q′)/2 for each column, which hold together."""
    stays = mean_bound(1 - np.abs(q - q_shuffled).T, delta=delta / q.shape[1], sharp=sharp)
    return np.maximum(0, 1 - np.asarray(stays.value)) / 2


@dataclass(frozen=True, kw_only=True, repr=False)
class PredictorComparison(Result):
    """The `Result` of `compare_to_predictor`. Print it for two tables.

    Each dict is by format, or by pair of formats, and has an entry for each N. Those of one curve
    hold together with probability 1 − δ. q is the model's probability of the answer, and q* the
    exact predictor's.
    """

    _KIND = "predictor"

    @property
    def title(self) -> str:
        """The heading of its report."""
        return f"{self.metadata.get('model', 'A model')} beside the exact Bayesian predictor"

    @property
    def n_demos(self) -> tuple[int, ...]:
        """The numbers of demonstrations."""
        return tuple(self.settings["n_demos"])

    def _samples(self, column: str) -> dict[int, Floats]:
        by_format = grouped(self.measurements["samples"], "format")
        return {format: by_prompt(rows, "n_demos", column) for format, rows in by_format.items()}

    def _curve(self, samples: Floats) -> Curve:
        return Curve(self.n_demos, samples, self.delta, self.sharp)

    def _theory(self, name: str) -> dict[int, Bound]:
        """Return the bounds that need the task model, and so are kept as they were worked out."""
        rows = grouped(self.measurements["bounds"], "name").get(name, [])
        return {format: bound_from_dict(row) for format, (row,) in grouped(rows, "format").items()}

    @functools.cached_property
    def predictor_error(self) -> dict[int, Curve]:
        """The distance from q* to the true task's probability, the left side of Eq. 27."""
        return {f: self._curve(each) for f, each in self._samples("predictor_error").items()}

    @functools.cached_property
    def predictor_bound(self) -> dict[int, Bound]:
        """`finite_sample_bound` on that error for one prompt, at δ for each N.

        So it bounds the error's 1 − δ quantile, and not its mean. It is 1 where the predictor need
        not converge.
        """
        return self._theory("predictor_bound")

    @functools.cached_property
    def eq117(self) -> dict[int, Bound]:
        """The paper's asymptotic bound on it, in formats 1 to 5 and where its rate is finite.

        Its A_max is that of the format's own instructions.
        """
        return self._theory("eq117")

    @functools.cached_property
    def model_error(self) -> dict[int, Curve]:
        """The curve of abs(q − q*)."""
        exact = self._samples("q_exact")
        return {f: self._curve(np.abs(q - exact[f])) for f, q in self._samples("q").items()}

    @functools.cached_property
    def order_gap(self) -> dict[int, Floats]:
        """A lower confidence bound on E abs(q(z) − q(z′))/2, where z′ is z shuffled.

        No exchangeable predictor, which ignores the order, is nearer to the model than this. One
        for dependent demonstrations, such as the filter of a hidden Markov model, can be.
        """
        moved = self._samples("q_shuffled")
        return {
            f: order_gap(q, moved[f], self.delta, self.sharp) for f, q in self._samples("q").items()
        }

    @functools.cached_property
    def sensitivity(self) -> dict[tuple[int, int], Curve]:
        """The curve of abs(q(i) − q(i′)), the left side of Eq. 30."""
        q = self._samples("q")
        return {(a, b): self._curve(np.abs(q[a] - q[b])) for a, b in PAIRS if a in q and b in q}

    @functools.cached_property
    def sensitivity_bounds(self) -> dict[tuple[int, int], dict[str, Bound]]:
        """For each pair, Bounds on its mean sensitivity.

        "paper" is Eq. 31 with valid bounds for its two means, "sharp" its sharp form, "tight" is
        `iclbounds.tight_sensitivity_bound`, and "direct" the curve's own bound.
        """
        names = ("tight", "sharp", "paper")
        forms = {name: each for name in names if (each := self._theory(name))}
        return {
            (a, b): {"direct": curve.bounds, **{name: each[a] for name, each in forms.items()}}
            for (a, b), curve in self.sensitivity.items()
        }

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

    def _scope(self) -> str:
        n_prompts = counted(len(next(iter(self.model_error.values())).samples), "prompt")
        return (
            f"Means over {n_prompts}. In one format, the bounds in a column hold together with "
            f"{confidence(self.delta)} confidence."
        )

    def _quantile_note(self) -> str:
        return (
            f"The guarantee is on the error's {confidence(self.delta)} quantile, and rare prompts "
            "can put the mean above it.\nEq. 117 holds only from some unknown N on."
        )

    def _findings(self) -> Iterator[Finding]:
        def draw(_: list[Row]) -> Any:
            from iclbounds.plot import plot_predictor

            return plot_predictor(self)

        format, distance = next(iter(self.model_error.items()))
        yield Finding(
            f"In format {format} at N = {self.n_demos[-1]}, the model is {distance.mean[-1]:.3g} "
            f"from the exact predictor: at least {rounded_down(self.order_gap[format][-1])}, and "
            f"at most {rounded_up(float(distance.bounds[-1]))}.",
            "formats",
            [
                row | {"eq117": None if row["eq117"] is None else float(row["eq117"])}
                for row in self._format_rows()
            ],
            heading="The exact predictor's error, and the model's distance from that predictor",
            note=" ".join(f"{self._quantile_note()} {_ORDER_GAP}".split()),
            draw=draw,
            shown=_shown,
        )
        rows = list(self._pair_rows())
        yield Finding("", "pairs", rows, "The effect of a wrong instruction", shown=_shown)
        rows = [
            {"format": format, "n_demos": n, "bound": bound.value}
            for format, curve in self.predictor_error.items()
            for n, bound in zip(self.n_demos, curve.bounds, strict=True)
        ]
        yield Finding(self._scope(), "mean_error_bounds", rows)

    def _keep_bounds(self) -> None:
        of_mean = grouped(self.tables["mean_error_bounds"], "format")
        for format, rows in grouped(self.tables["formats"], "format").items():
            keep_bounds(self.model_error[format], rows, "model_error_bound")
            keep_bounds(self.predictor_error[format], of_mean[format])
            gaps = {row["n_demos"]: row["order_gap"] for row in rows}
            self.order_gap[format] = np.array([gaps[n] for n in self.n_demos], dtype=float)
        for (a, b), curve in self.sensitivity.items():
            keep_bounds(curve, grouped(self.tables["pairs"], "formats")[f"{a} and {b}"], "direct")

    def __repr__(self) -> str:
        parts = [
            self._scope(),
            "The exact predictor's error, and the model's distance from that predictor:",
            _table(list(self._format_rows())),
            self._quantile_note(),
            _ORDER_GAP,
        ]
        if self.sensitivity:
            parts += ["The effect of a wrong instruction:", _table(list(self._pair_rows()))]
        return "\n".join(parts)


def _cell(column: str, value: Any) -> str:
    if value is None:
        return "-"
    value = float(value) if value == "inf" else value
    if column in _OUR_BEST:
        return rounded_up(value) if value < 1 else "nothing below 1"
    if column in _OTHER_BOUNDS:
        text = log_rounded_up(value.log) if isinstance(value, Bound) else rounded_up(value)
        return text if value < 1 else f"{text} (vacuous)"
    if column == "order_gap":
        return rounded_down(value)
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _shown(rows: list[Row]) -> list[Row]:
    """Return the rows for the report. Two columns may have one heading, so each keeps its name."""
    return [{column: _cell(column, value) for column, value in row.items()} for row in rows]


def _table(rows: list[Row]) -> str:
    cells = [[_cell(*item) for item in row.items()] for row in rows]
    return format_table([[_HEADINGS[column] for column in rows[0]], *cells])
