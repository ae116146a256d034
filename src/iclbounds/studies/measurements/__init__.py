"""What a study of a task measures, one file each, in the order of the report."""

from iclbounds.studies.measurements.candidates import Candidates
from iclbounds.studies.measurements.gradients import Gradients
from iclbounds.studies.measurements.label_sets import LabelSets
from iclbounds.studies.measurements.loss import Loss
from iclbounds.studies.measurements.measurement import TaskMeasurement
from iclbounds.studies.measurements.order_effect import OrderEffect
from iclbounds.studies.measurements.path_slopes import PathSlopes
from iclbounds.studies.measurements.rival_labels import CandidateLabels, TemplateLabels
from iclbounds.studies.measurements.templates import Templates
from iclbounds.studies.measurements.token_scores import TokenLogProbs
from iclbounds.studies.measurements.written import WrittenAnswers

MEASUREMENTS: list[TaskMeasurement] = [
    WrittenAnswers(),
    LabelSets(),
    Loss(),
    Templates(),
    TemplateLabels(),
    OrderEffect(),
    Candidates(),
    CandidateLabels(),
    PathSlopes(),
    Gradients(),
    TokenLogProbs(),
]
