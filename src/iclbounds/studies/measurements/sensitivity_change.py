"""Whether the instruction matters less as N grows, by a paired difference on the same prompts."""

from collections.abc import Iterator, Mapping

import numpy as np

from iclbounds.confidence.intervals import difference_interval
from iclbounds.core.printing import confidence, rounded_down, rounded_up
from iclbounds.studies.curves import Curve
from iclbounds.studies.measurements.common import FAILING_LOSS, Measured
from iclbounds.studies.result import Finding
from iclbounds.studies.rows import Row

CHANGE_SECTION = Finding(
    table="sensitivity_change",
    heading="Does the instruction matter less as N grows?",
    note="The sensitivity at the largest N minus the sensitivity at the smallest positive N, on "
    "the same prompts. N = 0 is left out, because a model often fails there under both "
    "instructions.",
)
_VERDICTS = {
    "falls": "the instruction matters less",
    "rises": "the instruction matters more",
    "cannot tell": "that is inconclusive, since the interval contains 0",
}


def change_rows(curves: Mapping[tuple[int, int], Curve]) -> Iterator[Row]:
    """Yield a row for each pair of formats that was measured at two positive N or more."""
    for (a, b), curve in curves.items():
        positive = np.flatnonzero(curve.n_demos)
        if positive.size < 2:
            continue
        first, last = curve.samples[:, positive[[0, -1]]].T
        low, high = difference_interval(last, first, delta=curve.delta, sharp=curve.sharp)
        yield {
            "formats": f"{a} and {b}",
            "from_n_demos": curve.n_demos[positive[0]],
            "to_n_demos": curve.n_demos[-1],
            "n_prompts": len(first),
            "difference": float(np.mean(last - first)),
            "low": low,
            "high": high,
            "verdict": "falls" if high < 0 else "rises" if low > 0 else "cannot tell",
        }


def change_sentence(study: Measured) -> Iterator[str]:
    """Yield the finding for formats 1 and 2, if there is one. The table has the other pairs."""
    for row in study.tables.get(CHANGE_SECTION.table, [])[:1]:
        sentence = (
            f"From N = {row['from_n_demos']} to N = {row['to_n_demos']}, the effect of a wrong "
            f"instruction (formats {row['formats']}) changes by {row['difference']:+.3g} on the "
            f"same prompts, with a {confidence(study.delta)} confidence interval of "
            f"{rounded_down(row['low'])} to {rounded_up(row['high'])}: {_VERDICTS[row['verdict']]}."
        )
        if row["verdict"] == "falls" and study.loss[1].mean[-1] > FAILING_LOSS:
            sentence += (
                f" But at N = {row['to_n_demos']} the model mostly fails under the correct "
                "instruction, so this does not show that it has learnt the task."
            )
        yield sentence
