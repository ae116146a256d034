"""One answer's log-probability, token by token (Appendix H.3)."""

from collections.abc import Iterator

from iclbounds.backends.requests import Request
from iclbounds.studies.draws import Draws
from iclbounds.studies.measurement import Answers
from iclbounds.studies.measurements.common import (
    Measured,
    RowPerRequest,
    at_each_size,
)
from iclbounds.studies.plan import Plan
from iclbounds.studies.result import Finding, figure
from iclbounds.studies.rows import Row


class TokenLogProbs(RowPerRequest):
    """A row for each token of the first prompt's answer, in each format and at each N."""

    table = "tokens"

    def asked(self, draws: Draws, plan: Plan) -> Iterator[tuple[Row, Request]]:
        for columns, prompt in at_each_size(draws, draws.formats, 1):
            yield columns, Request("token_scores", prompt)

    def rows(self, draws: Draws, answers: Answers) -> Iterator[Row]:
        for row in super().rows(draws, answers):
            scores = zip(row.pop("tokens"), row.pop("log_probs"), strict=True)
            for position, (token, log_prob) in enumerate(scores):
                yield row | {"position": position, "token": token, "log_prob": log_prob}

    def sections(self, study: Measured) -> Iterator[Finding]:
        yield Finding(
            table=self.table,
            heading="One answer, token by token",
            note="The log-probability of each token of the first prompt's answer, given the "
            "correct earlier tokens, as in Appendix H.3.",
            draw=figure("plot_tokens"),
            shown=lambda rows: [{k: v for k, v in row.items() if k != "demos"} for row in rows],
        )
