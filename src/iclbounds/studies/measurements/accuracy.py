"""How often greedy decoding writes another text than the answer."""

from collections.abc import Iterator

from iclbounds.core.printing import rounded_down, rounded_up
from iclbounds.studies.curves import Curve
from iclbounds.studies.measurements.common import Measured, curve_rows, figure, main_format
from iclbounds.studies.result import Finding
from iclbounds.studies.rows import by_prompt, grouped


def error_curves(study: Measured) -> dict[int, Curve]:
    """Return the curve of greedy errors in each format in which the model told every one."""
    return {
        format: Curve(
            study.settings["n_demos"],
            1 - by_prompt(own, "n_demos", "is_right"),
            study.delta,
            study.sharp,
        )
        for format, own in grouped(study.measurements["samples"], "format").items()
        if all(row.get("is_right") is not None for row in own)
    }


def accuracy_findings(study: Measured) -> Iterator[Finding]:
    """Yield the accuracy, if it is known."""
    sentence = ""
    if curve := study.error.get(main_format(study)):
        low, high = 1 - float(curve.bounds[-1]), 1 - curve.lower_bounds[-1]
        sentence = (
            f"At N = {curve.n_demos[-1]}, greedy decoding writes the answer with an accuracy of "
            f"{1 - curve.mean[-1]:.3g} ({rounded_down(low)} to {rounded_up(high)})."
        )
    yield Finding(
        sentence,
        "error",
        [
            {"format": format, **row, "accuracy": 1 - row["mean"]}
            for format, curve in study.error.items()
            for row in curve_rows(curve)
        ],
        heading="How often is the greedy answer wrong?",
        note="The share of prompts on which the model would write another text than the answer.",
        draw=figure("plot_loss", name="greedy error"),
    )
