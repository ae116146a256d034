"""A model beside the exact Bayesian predictor: Theorem 4.3 and Corollary 4.5, measured."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from iclbounds.confidence.ranks import quantile_rank
from iclbounds.core.bound import Bound
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.printing import confidence, counted, log_rounded_up, rounded_down, rounded_up
from iclbounds.core.stored_bounds import bound_from_dict
from iclbounds.core.strict_json import strict
from iclbounds.core.table import format_table
from iclbounds.studies.curves import Curve, tabulated
from iclbounds.studies.result import Finding, Result, Tables, figure
from iclbounds.studies.rows import Row, by_prompt, column_of, grouped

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
    "direct": "confidence limit",
    "tight": "Cor. 4.5, tight",
    "sharp": "Eq. 31, sharp",
    "paper": "Eq. 31, paper's",
}
_REPORT_HEADINGS = _HEADINGS | {
    "predictor_quantile": "quantile of that error",
    "model_error_bound": "upper bound on the distance",
    "order_gap": "order gap",
}
_LIMITS = ("predictor_bound", "model_error_bound", "direct")
_OTHER_BOUNDS = ("eq117", "tight", "sharp", "paper")


_ORDER_GAP = (
    "The last column is the order gap, a lower bound on the distance from this model to "
    "any\nexchangeable predictor. A Bayesian predictor that uses the order of the "
    "demonstrations\nmay be closer."
)


@dataclass(frozen=True, kw_only=True, repr=False)
class PredictorComparison(Result):
    """The `Result` of `compare_to_predictor`. Print it for two tables.

    Each dict is keyed by format, or by pair of formats, and each value has an entry for each N. The
    bounds of one curve hold simultaneously with probability 1 − δ. q is the model's probability of
    the answer, and q* the exact predictor's.
    """

    _KIND, _MAIN_TABLE = "predictor", "formats"

    #: The δ and the method of the bounds that needed the task model. `replace` carries them over.
    _measured_at: tuple[float, bool] | None = field(default=None, compare=False)

    def _check_settings(self) -> None:
        if self._measured_at not in (None, (self.delta, self.sharp)):
            raise InputError(
                "this result's bounds need the task model, so they cannot be recomputed for "
                "another delta or method. Call compare_to_predictor again; if you pass the same "
                "checkpoint, a new delta needs no new answers from the model"
            )
        self._set("_measured_at", (self.delta, self.sharp))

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

    def _curves(self) -> tuple[dict[int, Curve], dict[int, Curve], dict[tuple[int, int], Curve]]:
        """Return the samples of the predictor's error, the model's, and the sensitivity."""
        curve = functools.partial(Curve, self.n_demos, delta=self.delta, sharp=self.sharp)
        q, exact = self._samples("q"), self._samples("q_exact")
        return (
            {f: curve(each) for f, each in self._samples("predictor_error").items()},
            {f: curve(np.abs(q[f] - exact[f])) for f in q},
            {(a, b): curve(np.abs(q[a] - q[b])) for a, b in PAIRS if a in q and b in q},
        )

    def _theory(self, name: str) -> dict[int, Bound]:
        """Return the bounds that need the task model, and so are kept as they were worked out."""
        rows = grouped(self.measurements["bounds"], "name").get(name, [])
        return {format: bound_from_dict(row) for format, (row,) in grouped(rows, "format").items()}

    @functools.cached_property
    def predictor_error(self) -> dict[int, Curve]:
        """The distance from q* to the true task's probability, the left side of Eq. 27."""
        rows = grouped(self.tables["mean_error_bounds"], "format")
        return {f: tabulated(curve, rows[f]) for f, curve in self._curves()[0].items()}

    @functools.cached_property
    def predictor_bound(self) -> dict[int, Bound]:
        """`finite_sample_bound` on `predictor_error` for one prompt, at δ for each N.

        So it bounds the error's 1 − δ quantile, and not its mean. It is 1 where the predictor need
        not converge.
        """
        return self._theory("predictor_bound")

    @functools.cached_property
    def eq117(self) -> dict[int, Bound]:
        """The paper's asymptotic bound on `predictor_error`, in formats 1 to 5 at a finite rate.

        Its A_max is that of the format's own instructions.
        """
        return self._theory("eq117")

    @functools.cached_property
    def model_error(self) -> dict[int, Curve]:
        """The curve of abs(q − q*)."""
        rows, curves = grouped(self.tables["formats"], "format"), self._curves()[1]
        return {f: tabulated(curve, rows[f], "model_error_bound") for f, curve in curves.items()}

    @functools.cached_property
    def order_gap(self) -> dict[int, Floats]:
        """A lower confidence bound on E abs(q(z) − q(z′))/2, where z′ is z shuffled.

        No exchangeable predictor (one that ignores the order) is closer to the model than this
        value. A predictor for dependent demonstrations, such as the filter of a hidden Markov
        model, can be closer.
        """
        rows = grouped(self._format_rows(), "format")
        return {format: column_of(own, "order_gap") for format, own in rows.items()}

    @functools.cached_property
    def sensitivity(self) -> dict[tuple[int, int], Curve]:
        """The curve of abs(q(i) − q(i′)), the left side of Eq. 30."""
        rows, curves = grouped(self._pair_rows(), "formats"), self._curves()[2].items()
        return {(a, b): tabulated(each, rows[f"{a} and {b}"], "direct") for (a, b), each in curves}

    @functools.cached_property
    def sensitivity_bounds(self) -> dict[tuple[int, int], dict[str, Bound]]:
        """For each pair, Bounds on its mean sensitivity.

        "paper" is Eq. 31 with valid bounds for its two means, "sharp" its sharp form, "tight" is
        `iclbounds.tight_sensitivity_bound`, and "direct" the curve's own bound, which is a
        confidence limit on the measured mean and does not come from a theorem.
        """
        forms = self._forms()
        return {
            (a, b): {"direct": curve.bounds, **{name: each[a] for name, each in forms.items()}}
            for (a, b), curve in self.sensitivity.items()
        }

    def _forms(self) -> dict[str, dict[int, Bound]]:
        return {name: each for name in ("tight", "sharp", "paper") if (each := self._theory(name))}

    def _analyse(self) -> Tables:
        (predictor, model, sensitivity), forms = self._curves(), self._forms()
        q, moved = self._samples("q"), self._samples("q_shuffled")
        formats, limits = [], []
        for f, own in predictor.items():
            rank = quantile_rank(len(own.samples), self.delta)
            quantiles = np.sort(own.samples, axis=0)[rank - 1]
            gaps = Curve(self.n_demos, np.abs(q[f] - moved[f]), self.delta, self.sharp).lower_bounds
            for i, n in enumerate(self.n_demos):
                limits.append({"format": f, "n_demos": n, "bound": own.bounds[i].value})
                formats.append(
                    {
                        "format": f,
                        "n_demos": n,
                        "predictor_error": own.mean[i],
                        "predictor_quantile": quantiles[i],
                        "predictor_bound": float(self.predictor_bound[f][i]),
                        "eq117": float(self.eq117[f][i]) if f in self.eq117 else None,
                        "model_error": model[f].mean[i],
                        "model_error_bound": float(model[f].bounds[i]),
                        "order_gap": gaps[i] / 2,
                    }
                )
        pairs = [
            {"formats": f"{a} and {b}", "n_demos": n, "sensitivity": curve.mean[i]}
            | {"direct": float(curve.bounds[i])}
            | {name: float(each[a][i]) for name, each in forms.items()}
            for (a, b), curve in sensitivity.items()
            for i, n in enumerate(self.n_demos)
        ]
        return {"formats": formats, "pairs": pairs, "mean_error_bounds": limits}

    def _format_rows(self) -> list[Row]:
        """Return that table in order, with Eq. 117 as a Bound, since it may pass float64."""
        rows = {(row["format"], row["n_demos"]): row for row in self.tables["formats"]}
        return [
            rows[f, n] | {"eq117": self.eq117[f][i] if f in self.eq117 else None}
            for f in self.predictor_bound
            for i, n in enumerate(self.n_demos)
        ]

    def _pair_rows(self) -> list[Row]:
        return sorted(self.tables.get("pairs", []), key=lambda r: (r["formats"], r["n_demos"]))

    def _paper_table(self) -> tuple[list[Row], str]:
        return self._format_rows(), f"{self._scope()} {self._quantile_note()}"

    def to_dict(self) -> dict[str, Any]:
        """Return both tables, under "formats" and "pairs", as strict JSON."""
        tables = {"formats": self._format_rows(), "pairs": self._pair_rows()}
        return strict({**tables, "delta": self.delta, "metadata": self.metadata})

    def _scope(self) -> str:
        n_prompts = counted(len(next(iter(self.model_error.values())).samples), "prompt")
        return (
            f"Means over {n_prompts}. Within one format, the bounds in a column hold "
            f"simultaneously with {confidence(self.delta)} confidence."
        )

    def _quantile_note(self) -> str:
        return (
            f"The guarantee bounds the {confidence(self.delta)} quantile of the error; rare "
            "prompts can put the mean above it.\nEq. 117 is asymptotic: it holds only beyond "
            "some unknown N."
        )

    def _sentences(self) -> Iterator[str]:
        format, distance = next(iter(self.model_error.items()))
        yield (
            f"In format {format} at N = {self.n_demos[-1]}, the model's mean distance from the "
            f"exact predictor is {distance.mean[-1]:.3g}, with a lower bound of "
            f"{rounded_down(self.order_gap[format][-1])} and an upper bound of "
            f"{rounded_up(float(distance.bounds[-1]))}."
        )
        yield self._scope()

    def _sections(self) -> Iterator[Finding]:
        yield Finding(
            table="formats",
            heading="The exact predictor's error, and the model's distance from that predictor",
            note=" ".join(f"{self._quantile_note()} {_ORDER_GAP}".split()),
            draw=figure("plot_predictor", self),
            shown=_shown,
        )
        note = (
            "The confidence limit is an upper bound computed from the measured mean alone. It "
            "does not come from a theorem of the paper."
        )
        yield Finding("", "pairs", None, "The effect of a wrong instruction", note, shown=_shown)

    def __repr__(self) -> str:
        parts = [
            self._scope(),
            "The exact predictor's error, and the model's distance from that predictor:",
            _table(self._format_rows()),
            self._quantile_note(),
            _ORDER_GAP,
        ]
        if self.sensitivity:
            parts += ["The effect of a wrong instruction:", _table(self._pair_rows())]
        return "\n".join(parts)


def _cell(column: str, value: Any) -> str:
    if value is None:
        return "-"
    value = float(value) if value == "inf" else value
    if column in _LIMITS:
        return rounded_up(value) if value < 1 else "nothing below 1"
    if column in _OTHER_BOUNDS:
        text = log_rounded_up(value.log) if isinstance(value, Bound) else rounded_up(value)
        return text if value < 1 else f"{text} (vacuous)"
    if column == "order_gap":
        return rounded_down(value)
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _shown(rows: list[Row]) -> list[Row]:
    """Return the rows for the report, with readable headings."""
    return [{_REPORT_HEADINGS.get(k, k): _cell(k, v) for k, v in row.items()} for row in rows]


def _table(rows: list[Row]) -> str:
    cells = [[_cell(*item) for item in row.items()] for row in rows]
    return format_table([[_HEADINGS[column] for column in rows[0]], *cells])
