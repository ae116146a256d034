"""How far the order of the demonstrations moves the answer's probability."""

from collections.abc import Iterator

import numpy as np

from iclbounds.backends.requests import Request
from iclbounds.confidence.intervals import mean_interval
from iclbounds.core.printing import rounded_down, rounded_up
from iclbounds.studies.draws import Draws
from iclbounds.studies.measurement import Answers
from iclbounds.studies.measurements.common import BuiltIn, Measured, at_each_size
from iclbounds.studies.result import Finding, Tables
from iclbounds.studies.rows import Row, by_prompt, grouped


class OrderEffect(BuiltIn):
    """A row for each prompt and each N from 2 on."""

    table = "shuffles"

    def _pairs(self, draws: Draws) -> Iterator[tuple[Row, Request, Request]]:
        plan = draws._plan
        for columns, prompt in at_each_size(draws, [plan.main_format] * plan.shuffle):
            if len(prompt.demos) > 1:
                moved = draws.shuffled(columns["prompt"], prompt)
                yield columns, Request("log_prob", prompt), Request("log_prob", moved)

    def requests(self, draws: Draws) -> Iterator[Request]:
        return (request for _, *pair in self._pairs(draws) for request in pair)

    def rows(self, draws: Draws, answers: Answers) -> Iterator[Row]:
        for columns, given, moved in self._pairs(draws):
            yield columns | {"log_prob": answers[given], "shuffled_log_prob": answers[moved]}

    def analyse(self, study: Measured) -> Tables:
        measured = study.measurements[self.table]
        given, moved = (
            np.exp(by_prompt(measured, "n_demos", name))
            for name in ("log_prob", "shuffled_log_prob")
        )
        sizes, rows = list(grouped(measured, "n_demos")), []
        for n, changes in zip(sizes, np.abs(given - moved).T, strict=True):
            low, high = mean_interval(changes, delta=study.delta / len(sizes), sharp=study.sharp)
            counts = {"n_demos": n, "n_prompts": len(changes)}
            rows.append(counts | {"mean": changes.mean(), "low": low, "high": high})
        return {"order_effect": rows}

    def sentences(self, study: Measured) -> Iterator[str]:
        row = study.tables["order_effect"][-1]
        yield (
            f"Shuffling {row['n_demos']} demonstrations changes the answer's probability by "
            f"{row['mean']:.3g} on average (confidence interval {rounded_down(row['low'])} to "
            f"{rounded_up(row['high'])})."
        )

    def sections(self, study: Measured) -> Iterator[Finding]:
        yield Finding(
            table="order_effect",
            heading="Does the order matter?",
            note="The mean absolute change in the answer's probability when the demonstrations "
            "are shuffled at random. The intervals hold simultaneously.",
        )
