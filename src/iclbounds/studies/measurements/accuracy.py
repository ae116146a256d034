"""How often greedy decoding writes another text than the answer."""

from collections.abc import Iterator

from iclbounds.core.printing import rounded_down, rounded_up
from iclbounds.studies.curves import Curve
from iclbounds.studies.measurements.common import Measured, curve_rows, main_format
from iclbounds.studies.rows import Row, by_prompt, grouped


def error_curves(study: Measured) -> dict[int, Curve]:
    """Return the curve of greedy errors in each format for which the model reports all of them."""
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


def error_rows(study: Measured) -> Iterator[Row]:
    """Compute the table of greedy errors."""
    for format, curve in error_curves(study).items():
        for row in curve_rows(curve):
            yield {"format": format, **row, "accuracy": 1 - row["mean"]}


def accuracy_sentences(study: Measured) -> Iterator[str]:
    """Yield the accuracy, if it is known."""
    if curve := study.error.get(main_format(study)):
        low, high = 1 - float(curve.bounds[-1]), 1 - curve.lower_bounds[-1]
        yield (
            f"At N = {curve.n_demos[-1]}, greedy decoding writes the answer with an accuracy of "
            f"{1 - curve.mean[-1]:.3g} ({rounded_down(low)} to {rounded_up(high)})."
        )
