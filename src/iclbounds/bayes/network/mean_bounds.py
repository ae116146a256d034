"""The bounds that an audit sets beside its distances and its regret."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from iclbounds.bayes.built_in_law import is_built_in
from iclbounds.bayes.network.setting import Setting
from iclbounds.bayes.predictor.formats import mixture_for
from iclbounds.bayes.tabular import TabularModel
from iclbounds.bayes.theorems.means import pinsker_bound, regret_bound
from iclbounds.confidence.upper_bounds import mean_bound
from iclbounds.core import logs
from iclbounds.core.bound import Bound, Caveat
from iclbounds.core.checks import Floats

Bounds = dict[str, Bound]

#: Theorem 4.3 in the mean takes a search for each rival and each N, on an array of starting odds.
_MOST_SEARCHES, _MOST_STARTS = 2000, 2**22


def before_each(values: Floats) -> Floats:
    """Return the sums over the positions before each N."""
    return np.cumsum(np.insert(values[..., :-1], 0, 0, axis=-1), axis=-1)


def estimated(values: Floats, source: str) -> Bound:
    """Return measured means as a bound that is marked as an estimate."""
    log = logs.log(np.maximum(0, values))
    return Bound.from_log(log, caveats=[Caveat.ESTIMATED], source=source)


def confidence_limit(samples: Floats, delta: float) -> Bound:
    """Return bounds on the mean at each N, which hold together with probability 1 − δ."""
    return mean_bound(samples.T, delta=delta / samples.shape[1])


def of_regret(excess: Floats, setting: Setting) -> Bounds:
    """Return the predictor's bound, plus the network's excess losses so far."""
    law: Any = setting.model.law
    allowed = regret_bound(law, true_task=setting.true_task).value
    total = allowed + before_each(excess.mean(axis=0))
    return {"entropy": estimated(total, "Regret bound, with the excess loss")}


def of_distances(
    samples: Mapping[str, Floats], divergence: Floats, setting: Setting, *, is_discrete: bool
) -> dict[str, Bounds]:
    """Return bounds on the model error and the errors. `divergence` is that of q* from q."""
    excess = divergence.mean(axis=0)
    if not is_discrete:
        return {"model_error": {"jensen": estimated(np.sqrt(excess), "Jensen's inequality")}}
    names = [name for name in ("model_error", "error", "predictor_error") if name in samples]
    bounds = {name: {"direct": confidence_limit(samples[name], setting.delta)} for name in names}
    bounds["model_error"]["pinsker"] = pinsker_bound(estimated(excess, "E KL(q* ‖ q)"))
    if (theorem := _predictors_mean_error(setting)) is not None:
        bounds["predictor_error"]["theorem"] = theorem
        limit = bounds["model_error"]["direct"]
        bounds["error"]["triangle"] = Bound.from_log(
            logs.log_sum(theorem.log, limit.log),
            ceiling=1.0,
            failure_probability=limit.failure_probability,
            source="Theorem 4.3 in the mean, plus the model error",
        )
    return bounds


def _predictors_mean_error(setting: Setting) -> Bound | None:
    """Return Theorem 4.3 in the mean, where the tasks' tables and the instructions are known."""
    model, kind = setting.model.law, setting.prompt_format
    if not isinstance(model, TabularModel) or not is_built_in(model):
        return None
    if setting.source is not setting.model or setting.true_task is None or kind is None:
        return None
    from iclbounds.bayes.demos.mean_error import log_mean_mass_over
    from iclbounds.bayes.demos.rivals import Rivals

    family, truth = model._with(setting.true_task)
    mixture = mixture_for(family, truth, kind, setting.instruction_probs)
    n_searches = (family.prior.size - 1) * (setting.n_demos + 1)
    if n_searches > _MOST_SEARCHES or np.isneginf(mixture.log_likelihoods[truth]).any():
        return None
    shifts = np.delete(mixture.log_likelihoods - mixture.log_likelihoods[truth], truth, axis=0).T
    probs, at_each = mixture.probs, None
    if kind.varying:  # the instructions then count at each position, and not at the start
        at_each = dict(zip(mixture.instructions, probs, strict=True))
        shifts, probs = np.zeros_like(shifts[:1]), np.ones(1)
    rivals = Rivals(model, setting.true_task, "wrong_mass", instruction_probs=at_each)
    if n_searches * len(shifts) * len(rivals.log_odds) > _MOST_STARTS:
        return None
    log = [log_mean_mass_over(rivals, n, shifts, probs) for n in range(setting.n_demos + 1)]
    return Bound.from_log(log, ceiling=1.0, source="Theorem 4.3, in the mean")
