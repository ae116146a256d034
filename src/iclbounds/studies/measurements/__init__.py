"""The built-in measurements of a study of a task, one file each."""

from iclbounds.studies.measurements.candidates import CandidateLabels, Candidates, PathSlopes
from iclbounds.studies.measurements.common import BuiltIn
from iclbounds.studies.measurements.gradients import Gradients
from iclbounds.studies.measurements.labels import Labels
from iclbounds.studies.measurements.loss import Loss
from iclbounds.studies.measurements.order_effect import OrderEffect
from iclbounds.studies.measurements.templates import TemplateLabels, Templates
from iclbounds.studies.measurements.token_scores import TokenLogProbs
from iclbounds.studies.measurements.written import WrittenAnswers

#: The tables of their findings.
SUMMARIES = (
    *("loss", "sensitivity", "fits", "label_error", "label_loss", "order_effect", "candidates"),
    *("comparisons", "template_loss", "template_comparisons", "mean_gradients", "error"),
    "sensitivity_change",
)


def built_in() -> list[BuiltIn]:
    """Return them in the order of the report."""
    return [
        *(WrittenAnswers(), Loss(), Labels(), Templates(), TemplateLabels(), OrderEffect()),
        *(Candidates(), CandidateLabels(), PathSlopes(), Gradients(), TokenLogProbs()),
    ]
