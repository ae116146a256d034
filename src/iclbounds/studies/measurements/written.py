"""What the model writes where it gives the right answer little probability."""

import reprlib
from collections.abc import Iterator, Sequence

from iclbounds.adapters import defaults
from iclbounds.adapters.scorer import Generates, Scorer
from iclbounds.core.errors import InputError
from iclbounds.studies.engine.jobs import Job, Row
from iclbounds.studies.measurements.measurement import (
    Findings,
    TaskMeasurement,
    main_format,
    main_jobs,
)
from iclbounds.studies.plan import Plan
from iclbounds.studies.sections import Section

_PROMPTS, _TOKENS = 3, 24
_NEARLY_ALL = 0.95


class WrittenAnswers(TaskMeasurement):
    """A row for each of the first prompts, at the largest N, whose answer may not be greedy."""

    table = "written"
    needs = Scorer
    first_version = 3

    def jobs(self, plan: Plan, drawn: Sequence[Job]) -> Iterator[Job]:
        first, n = main_jobs(plan, drawn)[:_PROMPTS], plan.n_demos[-1]
        labels = tuple({**job.labels[0], "n_demos": n} for job in first)
        yield Job(self.table, labels, tuple(job.prompts[0] for job in first))

    def n_rows(self, job: Job) -> None:
        return None

    def measure(self, scorer: Scorer, jobs: Sequence[Job]) -> Iterator[list[Row]]:
        for job in jobs:
            yield _rows(scorer, job) if isinstance(scorer, Generates) else []

    def sections(self, study: Findings) -> Iterator[Section]:
        if is_missing_the_answer(study):
            note = f"Greedy decoding on the first prompts, for at most {_TOKENS} tokens."
            yield Section("What the model wrote", note, study.tables[self.table])


def _rows(scorer: Scorer, job: Job) -> list[Row]:
    assert isinstance(scorer, Generates)
    log_probs = defaults.log_probs(scorer, job.prompts)
    missed = [i for i, value in enumerate(log_probs) if value <= defaults.SURELY_GREEDY]
    try:
        texts = (
            scorer.generate([job.prompts[i] for i in missed], max_tokens=_TOKENS) if missed else []
        )
    except InputError:  # a model that cannot write still has its scores
        return []
    return [
        job.labels[i] | {"log_prob": log_probs[i], "written": text}
        for i, text in zip(missed, texts, strict=True)
    ]


def is_missing_the_answer(study: Findings) -> bool:
    """Return whether nearly all probability goes to other text, even at the largest N."""
    return bool(study.loss[main_format(study)].mean[-1] >= _NEARLY_ALL)


def missed_answer_sentence(study: Findings) -> str:
    """Return that finding, with what the model wrote."""
    curve, quoted = study.loss[main_format(study)], reprlib.Repr()
    quoted.maxstring = 120
    sentences = [
        "Nearly all of the model's probability goes to other text than the answer, which gets "
        f"{1 - curve.mean[-1]:.2g} on average at N = {curve.n_demos[-1]}."
    ]
    for row in study.measurements.get(WrittenAnswers.table, [])[:1]:
        query, answer, text = (quoted.repr(row[key]) for key in ("query", "answer", "written"))
        sentences.append(f"For {query} it wrote {text}, and the answer is {answer}.")
    advice = "Check the template and the stop"
    if study.metadata.get("chat") is True:
        advice = 'Try a turn for each demonstration, with chat="turns" (--chat-turns),'
    return " ".join([*sentences, f"{advice} before you conclude that it cannot do the task."])
