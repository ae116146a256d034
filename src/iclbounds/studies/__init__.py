"""A language model measured on your own task or chain, with guarantees."""

from iclbounds.backends.requests import Request
from iclbounds.studies.chains.comparison import ChainComparison
from iclbounds.studies.chains.guarantee import ChainGuarantee
from iclbounds.studies.chains.run import chain_guarantee, compare_chains, stepwise_guarantee
from iclbounds.studies.comparison import StudyComparison, compare_studies
from iclbounds.studies.curves import Curve
from iclbounds.studies.decay import DecayFit, fit_decay
from iclbounds.studies.draws import Draws
from iclbounds.studies.export import write_tables
from iclbounds.studies.measurement import Measurement
from iclbounds.studies.predictor.results import PredictorComparison
from iclbounds.studies.predictor.run import compare_to_predictor
from iclbounds.studies.report.page import write_report
from iclbounds.studies.result import Finding, Result
from iclbounds.studies.run import run_study
from iclbounds.studies.storage import read_study, write_study
from iclbounds.studies.study import Study
from iclbounds.studies.trust import Trust, when_to_trust

__all__ = [
    "ChainComparison",
    "ChainGuarantee",
    "Curve",
    "DecayFit",
    "Draws",
    "Finding",
    "Measurement",
    "PredictorComparison",
    "Request",
    "Result",
    "Study",
    "StudyComparison",
    "Trust",
    "chain_guarantee",
    "compare_chains",
    "compare_studies",
    "compare_to_predictor",
    "fit_decay",
    "read_study",
    "run_study",
    "stepwise_guarantee",
    "when_to_trust",
    "write_report",
    "write_study",
    "write_tables",
]
