"""The theory of in-context learning as numbers.

Equation numbers refer to "Demonstrations, CoT, and Prompting: A Theoretical Analysis of ICL"
(arXiv:2603.19611).
"""

from iclbounds.approx.bernstein import Bernstein
from iclbounds.approx.error import bernstein_error
from iclbounds.approx.factors import chebyshev_factor, markov_factor, remez_factor
from iclbounds.approx.monte_carlo import MonteCarloResult, bernstein_monte_carlo
from iclbounds.bayes.demos.burn_in import burn_in
from iclbounds.bayes.demos.guarantees import (
    demos_necessary,
    demos_needed,
    finite_sample_bound,
)
from iclbounds.bayes.hidden_markov import HiddenMarkovModel
from iclbounds.bayes.law import PretrainingLaw
from iclbounds.bayes.markov import MarkovModel
from iclbounds.bayes.model import TaskModel
from iclbounds.bayes.network.audit import audit_network
from iclbounds.bayes.network.result import NetworkAudit
from iclbounds.bayes.predictor.batch import PromptBatch
from iclbounds.bayes.predictor.formats import PromptFormat
from iclbounds.bayes.predictor.posterior import Posterior
from iclbounds.bayes.regression import RegressionModel, RegressionPosterior
from iclbounds.bayes.ridge import RidgeModel
from iclbounds.bayes.simulation.trajectories import Simulation
from iclbounds.bayes.tasks.instructions import InstructionDensity
from iclbounds.bayes.theorems.constants import Constants
from iclbounds.bayes.theorems.convergence import (
    gradient_bound,
    odds_bound,
    posterior_bound,
    prediction_bound,
    sensitivity_bound,
)
from iclbounds.bayes.theorems.cube import CubeAudit, audit_cube
from iclbounds.bayes.theorems.means import (
    mean_error_bound,
    pinsker_bound,
    regret_bound,
    tight_sensitivity_bound,
)
from iclbounds.bayes.theorems.mixed import (
    instruction_ball_bound,
    mixed_instruction_bound,
    mixed_instruction_gradient_bound,
    mixed_instruction_lipschitz_bound,
    mixed_instruction_odds_bound,
)
from iclbounds.confidence.conformal import conformal_bound
from iclbounds.confidence.intervals import difference_interval, mean_interval
from iclbounds.confidence.selective import selective_threshold
from iclbounds.confidence.upper_bounds import mean_bound, quantile_bound
from iclbounds.core.bound import Bound, Caveat, tightest
from iclbounds.core.errors import InputError, MissingExtraError, NoConvergenceError
from iclbounds.core.estimate import Estimate
from iclbounds.core.latex_table import to_latex
from iclbounds.core.prompt import Prompt
from iclbounds.core.version import __version__
from iclbounds.cot.recursion import cot_bound, cot_drift
from iclbounds.cot.rollout import Rollout, rollout
from iclbounds.cot.sampled_chain import ChainAudit, audit_chain, chain_bound
from iclbounds.files.network_audits import read_network_audit, write_network_audit
from iclbounds.files.path_files import read_path, write_path
from iclbounds.files.tasks import read_chains, read_task
from iclbounds.paths.anchors import AnchorAudit, audit_anchors
from iclbounds.paths.audit import Audit, audit
from iclbounds.paths.certificate import Certificate
from iclbounds.paths.padding import max_padding, padding_bound
from iclbounds.paths.proof import Proof, ProofStep
from iclbounds.paths.samples import PathSamples
from iclbounds.paths.sampling import sample_path
from iclbounds.paths.theorem import generalization_bound, informal_bound, lipschitz_bound

__all__ = [
    "AnchorAudit",
    "Audit",
    "Bernstein",
    "Bound",
    "Caveat",
    "Certificate",
    "ChainAudit",
    "Constants",
    "CubeAudit",
    "Estimate",
    "HiddenMarkovModel",
    "InputError",
    "InstructionDensity",
    "MarkovModel",
    "MissingExtraError",
    "MonteCarloResult",
    "NetworkAudit",
    "NoConvergenceError",
    "PathSamples",
    "Posterior",
    "PretrainingLaw",
    "Prompt",
    "PromptBatch",
    "PromptFormat",
    "Proof",
    "ProofStep",
    "RegressionModel",
    "RegressionPosterior",
    "RidgeModel",
    "Rollout",
    "Simulation",
    "TaskModel",
    "__version__",
    "audit",
    "audit_anchors",
    "audit_chain",
    "audit_cube",
    "audit_network",
    "bernstein_error",
    "bernstein_monte_carlo",
    "burn_in",
    "chain_bound",
    "chebyshev_factor",
    "conformal_bound",
    "cot_bound",
    "cot_drift",
    "demos_necessary",
    "demos_needed",
    "difference_interval",
    "finite_sample_bound",
    "generalization_bound",
    "gradient_bound",
    "informal_bound",
    "instruction_ball_bound",
    "lipschitz_bound",
    "markov_factor",
    "max_padding",
    "mean_bound",
    "mean_error_bound",
    "mean_interval",
    "mixed_instruction_bound",
    "mixed_instruction_gradient_bound",
    "mixed_instruction_lipschitz_bound",
    "mixed_instruction_odds_bound",
    "odds_bound",
    "padding_bound",
    "pinsker_bound",
    "posterior_bound",
    "prediction_bound",
    "quantile_bound",
    "read_chains",
    "read_network_audit",
    "read_path",
    "read_task",
    "regret_bound",
    "remez_factor",
    "rollout",
    "sample_path",
    "selective_threshold",
    "sensitivity_bound",
    "tight_sensitivity_bound",
    "tightest",
    "to_latex",
    "write_network_audit",
    "write_path",
]
