"""One answer's log-probability, token by token (Appendix H.3)."""

from collections.abc import Iterator, Sequence

from iclbounds.adapters import defaults
from iclbounds.adapters.scorer import ScoresTokens
from iclbounds.studies.engine.jobs import Job, Row
from iclbounds.studies.measurements.measurement import Findings, TaskMeasurement
from iclbounds.studies.sections import Section


class TokenLogProbs(TaskMeasurement):
    """A row for each token of the first prompt's answer, in each format and at each N."""

    table = "tokens"
    needs = ScoresTokens

    def measure(self, scorer: ScoresTokens, jobs: Sequence[Job]) -> Iterator[list[Row]]:
        prompts = [prompt for job in jobs for prompt in job.scored()]
        answers = iter(defaults.token_scores(scorer, prompts))
        for job in jobs:
            rows = []
            for n in job.n_demos:
                answer = next(answers)
                for position, token in enumerate(answer.tokens):
                    place = {"n_demos": n, "position": position, "token": token}
                    rows.append({**job.labels[0], **place, "log_prob": answer.log_probs[position]})
            yield rows

    def n_rows(self, job: Job) -> None:
        return None

    def sections(self, study: Findings) -> Iterator[Section]:
        from iclbounds.plot.study_figures import plot_tokens

        yield Section(
            "One answer, token by token",
            "As in Appendix H.3, for the first prompt. Each token follows the right ones.",
            study.tables[self.table],
            plot_tokens,
        )
