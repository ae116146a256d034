"""Several templates, compared on the same prompts."""

from collections.abc import Iterator

from iclbounds.backends.requests import Request
from iclbounds.core.prompt import Prompt
from iclbounds.studies.curves import Curve
from iclbounds.studies.draws import Draws
from iclbounds.studies.measurements.common import (
    Measured,
    RowPerRequest,
    among_labels,
    at_each_size,
    comparisons,
    curve_rows,
    judged_rows,
    leader_sentence,
)
from iclbounds.studies.plan import Plan
from iclbounds.studies.result import Finding, Tables, figure
from iclbounds.studies.rows import Row, by_prompt, grouped


def _under_templates(draws: Draws, plan: Plan) -> Iterator[tuple[Row, Prompt, Row]]:
    for template in plan.templates:
        for columns, prompt in at_each_size(draws, [plan.main_format]):
            yield {"template": template} | columns, prompt, {"template": template}


class TemplateLabels(RowPerRequest):
    """With labels, the loss among them, by which the templates are then judged."""

    table = "template_labels"

    def asked(self, draws: Draws, plan: Plan) -> Iterator[tuple[Row, Request]]:
        for columns, prompt, options in _under_templates(draws, plan) if plan.labels else ():
            yield columns, among_labels(prompt, plan.labels, **options)


class Templates(RowPerRequest):
    """A row for each template, prompt and N."""

    table = "templates"

    def asked(self, draws: Draws, plan: Plan) -> Iterator[tuple[Row, Request]]:
        for columns, prompt, options in _under_templates(draws, plan):
            yield columns, Request("log_prob", prompt, options)

    def analyse(self, study: Measured) -> Tables:
        measured, _ = judged_rows(study, self.table, TemplateLabels.table)
        sizes, by_template = study.settings["n_demos"], grouped(measured, "template")
        # All the curves' bounds hold together, so that the winner's does too.
        share = study.delta / len(by_template)
        curves = {
            name: Curve(sizes, by_prompt(by_template[name], "n_demos"), share, study.sharp)
            for name in study.settings["templates"]
        }
        compared = []
        for i, n in enumerate(sizes):
            losses = {name: curve.samples[:, i] for name, curve in curves.items()}
            at_size = comparisons(losses, study.delta / len(sizes), study.sharp)
            compared += [{"n_demos": n, **row} for row in at_size]
        rows = [{"template": name, **row} for name, c in curves.items() for row in curve_rows(c)]
        return {"template_loss": rows, "template_comparisons": compared}

    def sentences(self, study: Measured) -> Iterator[str]:
        _, what = judged_rows(study, self.table, TemplateLabels.table)
        most = study.settings["n_demos"][-1]
        rows, compared = (
            grouped(study.tables[name], "n_demos")[most]
            for name in ("template_loss", "template_comparisons")
        )
        means = {row["template"]: row["mean"] for row in rows}
        yield leader_sentence(f"Of the templates at N = {most}", what, means, compared)

    def sections(self, study: Measured) -> Iterator[Finding]:
        _, what = judged_rows(study, self.table, TemplateLabels.table)
        yield Finding(
            table="template_loss",
            heading="Which template is better?",
            note=f"The {what} under each template, on the same prompts.",
            draw=figure("plot_templates"),
        )
        yield Finding(
            table="template_comparisons",
            heading="Pairwise comparisons of the templates",
            note="The first template's loss minus the second's, on the same prompts. The "
            "intervals hold simultaneously.",
        )
