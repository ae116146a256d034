"""How far the order of the demonstrations moves the answer's probability."""

from collections.abc import Iterator, Sequence

import numpy as np

from iclbounds.confidence.intervals import mean_interval
from iclbounds.core.printing import rounded_down, rounded_up
from iclbounds.studies.engine.jobs import Job, Row
from iclbounds.studies.measurements.measurement import (
    Findings,
    TaskMeasurement,
    column_of,
    grouped,
    main_jobs,
)
from iclbounds.studies.measurements.shuffles import Shuffles, shuffled
from iclbounds.studies.plan import Plan
from iclbounds.studies.sections import Section

_OWN_STREAM = 4  # after those of `version1`


class OrderEffect(Shuffles, TaskMeasurement):
    """A row for each prompt and each N from 2 on."""

    summary_tables = ("order_effect",)

    def jobs(self, plan: Plan, drawn: Sequence[Job]) -> Iterator[Job]:
        sizes = [n for n in plan.n_demos if n > 1]
        for index, job in enumerate(main_jobs(plan, drawn) if plan.shuffle else ()):
            rng = np.random.default_rng([plan.rng, _OWN_STREAM, index])
            prompts = [job.prompts[0].first(n) for n in sizes]
            labels = tuple({**job.labels[0], "n_demos": n} for n in sizes)
            yield Job(self.table, labels, (*prompts, *(shuffled(each, rng) for each in prompts)))

    def summaries(self, study: Findings) -> dict[str, list[Row]]:
        by_size, rows = grouped(study.measurements[self.table], "n_demos"), []
        for (n,), own in by_size.items():
            given, moved = (
                np.exp(column_of(own, name)) for name in ("log_prob", "shuffled_log_prob")
            )
            changes = np.abs(given - moved)
            low, high = mean_interval(changes, delta=study.delta / len(by_size), sharp=study.sharp)
            rows.append(
                {
                    "n_demos": n,
                    "n_prompts": len(own),
                    "mean": changes.mean(),
                    "low": low,
                    "high": high,
                }
            )
        return {"order_effect": rows}

    def answers(self, study: Findings) -> Iterator[str]:
        last = study.tables["order_effect"][-1]
        yield (
            f"Shuffling {last['n_demos']} demonstrations moves the answer's probability by "
            f"{last['mean']:.3g} on average ({rounded_down(last['low'])} to "
            f"{rounded_up(last['high'])})."
        )

    def sections(self, study: Findings) -> Iterator[Section]:
        yield Section(
            "Does the order matter?",
            "The mean change in the answer's probability under a random shuffle. The intervals "
            "hold together.",
            study.tables["order_effect"],
        )
