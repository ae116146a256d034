"""Classification: the error among a set of labels, and the loss normalised over them."""

from collections.abc import Iterator

from iclbounds.backends.requests import Request
from iclbounds.core.printing import rounded_up
from iclbounds.studies.curves import Curve
from iclbounds.studies.draws import Draws
from iclbounds.studies.measurements.common import (
    Measured,
    RowPerRequest,
    among_labels,
    at_each_size,
    curve_rows,
    main_format,
    rows_name,
)
from iclbounds.studies.plan import Plan
from iclbounds.studies.result import Finding, Tables, figure
from iclbounds.studies.rows import Row, by_prompt, grouped

_NOTES = {
    "error": "How often the true label is not the likeliest; a tie is broken at random.",
    "loss": "1 minus the true label's share of the probability of all the labels.",
}


class Labels(RowPerRequest):
    """A row for each format, prompt and N."""

    table = "labels"

    def asked(self, draws: Draws, plan: Plan) -> Iterator[tuple[Row, Request]]:
        for columns, prompt in at_each_size(draws, draws.formats if plan.labels else ()):
            yield columns, among_labels(prompt, plan.labels)

    def analyse(self, study: Measured) -> Tables:
        return {
            f"label_{column}": [
                {"format": format, **row}
                for format, curve in label_curves(study, column).items()
                for row in curve_rows(curve)
            ]
            for column in _NOTES
        }

    def sentences(self, study: Measured) -> Iterator[str]:
        yield _error_sentence(study)
        yield (
            f"The loss among the labels is {_at_both_ends(study.label_loss[main_format(study)])}. "
            "Unlike the plain loss, it does not fall when the model learns only the format."
        )

    def sections(self, study: Measured) -> Iterator[Finding]:
        for column, note in _NOTES.items():
            name = f"{column} among the labels"
            draw = figure("plot_loss", name=name, baseline=_baseline(study))
            yield Finding(table=f"label_{column}", heading=f"The {name}", note=note, draw=draw)


def _at_both_ends(curve: Curve) -> str:
    ends = {curve.n_demos[i]: curve.mean[i] for i in (0, -1)}
    return " and ".join(f"{mean:.3g} at N = {n}" for n, mean in ends.items())


def _error_sentence(study: Measured) -> str:
    format = main_format(study)
    error = study.label_error[format]
    condition = "under a correct instruction" if format else "with no instruction"
    top = float(error.bounds[-1])
    sentence = (
        f"Among the {len(study.settings['labels'])} labels, the error {condition} is "
        f"{_at_both_ends(error)}, where its upper bound is {rounded_up(top)}."
    )
    if (baseline := _baseline(study)) is None:
        return sentence
    verdict = "is better than" if top < baseline else "does not clearly beat"
    return (
        f"{sentence} That {verdict} always giving the commonest label, which is wrong on "
        f"{baseline:.3g} of {rows_name(study)}."
    )


def _baseline(study: Measured) -> float | None:
    """Return the least error, and loss, of a constant answer, if the labels' counts are known."""
    counts = study.settings.get("label_counts")
    return None if counts is None else 1 - max(counts) / sum(counts)


def label_curves(study: Measured, column: str) -> dict[int, Curve]:
    """Return the curve of "error" or of "loss" for each format."""
    sizes, rows = study.settings["n_demos"], study.measurements.get(Labels.table, [])
    return {
        format: Curve(sizes, by_prompt(own, "n_demos", column), study.delta, study.sharp)
        for format, own in grouped(rows, "format").items()
    }
