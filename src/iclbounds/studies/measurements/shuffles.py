"""A prompt's log-probability at each N, and that of the same prompt in another order."""

from collections.abc import Iterator, Sequence

import numpy as np

from iclbounds.adapters import defaults
from iclbounds.adapters.scorer import Scorer
from iclbounds.core.prompt import Prompt
from iclbounds.studies.engine.jobs import Job, Measurement, Row


def shuffled(prompt: Prompt, rng: np.random.Generator) -> Prompt:
    """Return the prompt in a random order. An instruction moves with its demonstration."""
    order, own = rng.permutation(len(prompt.demos)), prompt.instructions
    return Prompt(
        [prompt.demos[i] for i in order],
        prompt.query,
        prompt.answer,
        instruction=prompt.instruction,
        repeat=prompt.repeat,
        instructions=None if own is None else [*(own[i] for i in order), own[-1]],
    )


class Shuffles(Measurement):
    """A row for each of a job's labels. Its prompts are those, and then their shuffles."""

    table = "shuffles"
    needs = Scorer

    def measure(self, scorer: Scorer, jobs: Sequence[Job]) -> Iterator[list[Row]]:
        log_probs = defaults.grouped_log_probs(scorer, [job.prompts for job in jobs])
        for job, both in zip(jobs, log_probs, strict=True):
            given, moved = both.reshape(2, -1)
            yield [
                {**labels, "log_prob": first, "shuffled_log_prob": second}
                for labels, first, second in zip(job.labels, given, moved, strict=True)
            ]
