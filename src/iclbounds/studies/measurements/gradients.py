"""The gradient of the answer's probability in the instruction (Eq. 29)."""

from collections.abc import Iterator

from iclbounds.backends.requests import Request
from iclbounds.studies.draws import Draws
from iclbounds.studies.measurements.common import (
    Measured,
    RowPerRequest,
    at_each_size,
)
from iclbounds.studies.plan import NO_INSTRUCTION, Plan
from iclbounds.studies.result import Finding, Tables, figure
from iclbounds.studies.rows import Row, column_of, grouped

_NORMS = ("prob_norm", "log_prob_norm", "token_norm")


class Gradients(RowPerRequest):
    """Three norms for each prompt and N."""

    table = "gradients"

    def asked(self, draws: Draws, plan: Plan) -> Iterator[tuple[Row, Request]]:
        formats = [format for format in draws.formats if format != NO_INSTRUCTION]
        count = min(plan.n_gradients, plan.n_prompts) if plan.each_once else plan.n_gradients
        for columns, prompt in at_each_size(draws, formats, count):
            yield columns, Request("gradient", prompt)

    def analyse(self, study: Measured) -> Tables:
        means = []
        for format, own in grouped(study.measurements[self.table], "format").items():
            for n, rows in grouped(own, "n_demos").items():
                norms = {name: column_of(rows, name).mean() for name in _NORMS}
                means.append({"format": format, "n_demos": n, "n_prompts": len(rows), **norms})
        return {"mean_gradients": means}

    def sections(self, study: Measured) -> Iterator[Finding]:
        yield Finding(
            table="mean_gradients",
            heading="Gradients with respect to the instruction",
            note="The left side of Eq. 29 and two other gradient norms, as means over prompts, "
            "without confidence bounds. ‖∇p‖ is small wherever the answer's probability p is "
            "small, and a norm over the whole instruction grows with the instruction's length.",
            draw=figure("plot_gradients"),
        )
