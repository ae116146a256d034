"""The bounds of Theorem 4.3 and Corollary 4.5, from a model's probabilities on drawn prompts."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from iclbounds.bayes.demos.guarantees import finite_sample_bound
from iclbounds.bayes.latent import family_of
from iclbounds.bayes.model import TaskModel
from iclbounds.bayes.network.sensitivity import eq31_forms, simulate_predictor, tight_form
from iclbounds.bayes.predictor.formats import PromptFormat, mixture_for
from iclbounds.bayes.theorems.asymptotic import eq117
from iclbounds.core.bound import Bound
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError, NoConvergenceError
from iclbounds.core.prompt import Prompt
from iclbounds.studies.predictor.results import PAIRS, PredictorComparison
from iclbounds.studies.rows import query_columns


class Scored(NamedTuple):
    """One format's prompts, with a row for each draw and a column for each N.

    The model gives the answer the probability `q`, and `q_shuffled` in another order.
    """

    prompts: Sequence[Sequence[Prompt]]
    q: Floats
    q_shuffled: Floats


class _Exact(NamedTuple):
    """The exact predictor on one format's prompts, with a row for each and a column for each N."""

    probability: Floats
    error: Floats
    wrong_mass: Floats


def _exact(task_model: TaskModel, true_task: Any, prompts: Sequence[Sequence[Prompt]]) -> _Exact:
    def of(prompt: Prompt) -> _Exact:
        posterior: Any = task_model.posterior(prompt)
        return _Exact(
            posterior.probability(prompt.answer),
            np.exp(posterior.log_error(true_task, prompt.answer)),
            np.exp(posterior.log_wrong_mass(true_task)),
        )

    table = np.clip([[of(prompt) for prompt in row] for row in prompts], 0, 1)
    return _Exact(*np.moveaxis(table, -1, 0))


class _Format:
    """What the theory says of the exact predictor in one format, before any prompt is drawn."""

    def __init__(self, model: TaskModel, true_task: Any, format: int, sizes: Sequence[int]) -> None:
        self._model, self._true_task, self._sizes = model, true_task, sizes
        self._format = PromptFormat(format)
        mixture = mixture_for(*family_of(model, true_task), self._format, None)
        self._wordings = mixture.distinct_instructions
        self._cases: list[dict[str, Any]] = [{"instruction": each} for each in self._wordings]
        if self._format.varying:
            probs = dict(zip(mixture.instructions, mixture.probs, strict=True))
            self._cases = [{"instruction_probs": probs}]

    def guarantee(self, delta: float, sharp: bool) -> Bound:
        """Return the bound on the error that holds under each instruction."""
        asked: dict[str, Any] = {"n_demos": self._sizes, "delta": delta, "sharp": sharp}
        try:
            bounds = [
                finite_sample_bound(
                    self._model, true_task=self._true_task, of="error", **asked, **case
                )
                for case in self._cases
            ]
        except NoConvergenceError:
            return Bound.from_log(np.zeros(len(self._sizes)), ceiling=1.0, source="trivial")
        worst = np.max([bound.log for bound in bounds], axis=0)
        return Bound.from_log(
            worst, ceiling=1.0, failure_probability=delta, source=bounds[0].source
        )

    def asymptotic(self) -> Bound | None:
        """Return Eq. 117, where it applies."""
        if self._format == PromptFormat.VARYING_INCORRECT:
            return None
        return eq117(self._model, self._true_task, self._sizes, self._wordings)

    def log_mean_mass(self) -> Floats:
        """Bound the log of the mean wrong mass under each instruction."""
        from iclbounds.bayes.demos.mean_error import log_mean_bound
        from iclbounds.bayes.demos.rivals import Rivals

        try:
            each = [Rivals(self._model, self._true_task, of="wrong_mass", **c) for c in self._cases]
        except NoConvergenceError:
            return np.zeros(len(self._sizes))
        return np.max([[log_mean_bound(rivals, n) for n in self._sizes] for rivals in each], axis=0)


def comparison_of(
    scored: Mapping[int, Scored],
    task_model: TaskModel,
    true_task: Any,
    *,
    n_demos: Sequence[int],
    delta: float,
    sharp: bool,
    rng: Any,
    metadata: dict[str, Any],
) -> PredictorComparison:
    """Return the result of `compare_to_predictor`, from formats whose prompts share their pairs."""
    theory = {f: _Format(task_model, true_task, f, n_demos) for f in scored}
    exact = {f: _exact(task_model, true_task, each.prompts) for f, each in scored.items()}
    bounds: list[tuple[str, int, Bound | None]] = []
    for format, each in theory.items():
        bounds.append(("predictor_bound", format, each.guarantee(delta, sharp)))
        bounds.append(("eq117", format, each.asymptotic()))
    for pair in (pair for pair in PAIRS if scored.keys() >= set(pair)):
        errors = [np.abs(scored[f].q - exact[f].probability) for f in pair]
        masses = [exact[f].wrong_mass for f in pair]
        proved = [theory[f].log_mean_mass() for f in pair]
        forms = eq31_forms(masses, errors, delta, log_proved=proved, sharp=sharp)
        own = np.abs(exact[pair[0]].probability - exact[pair[1]].probability)
        # Among more prompts, one may rule out every task. The scored ones then have to do.
        with contextlib.suppress(InputError):
            asked = {"n_demos": n_demos[-1], "true_task": true_task}
            finer = simulate_predictor(task_model, task_model, pair, len(own), rng, **asked)
            own = finer.sensitivity[:, list(n_demos)]
        forms["tight"] = tight_form(own, errors, delta, sharp)
        bounds += [(name, pair[0], bound) for name, bound in forms.items()]
    samples = [
        {
            "format": format,
            **query_columns(index, prompt),
            "n_demos": n_demos[i],
            "q": float(own.q[index, i]),
            "q_shuffled": float(own.q_shuffled[index, i]),
            "q_exact": float(exact[format].probability[index, i]),
            "predictor_error": float(exact[format].error[index, i]),
        }
        for format, own in scored.items()
        for index, prompts in enumerate(own.prompts)
        for i, prompt in enumerate(prompts)
    ]
    rows = [
        {"name": n, "format": f, **bound.to_dict()} for n, f, bound in bounds if bound is not None
    ]
    return PredictorComparison(
        settings={"n_demos": list(n_demos), "true_task": str(true_task)},
        metadata=metadata,
        measurements={"samples": samples, "bounds": rows},
        delta=delta,
        sharp=sharp,
    )
