"""Measures a model on prompts that are drawn from a `TaskModel`, beside the exact predictor."""

import contextlib
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from iclbounds.bayes.convergence import posterior_bound, sensitivity_bound
from iclbounds.bayes.formats import PromptFormat, mixture_for, prompt_in, sample_prompt
from iclbounds.bayes.guarantees import NoConvergenceError, finite_sample_bound
from iclbounds.bayes.latent import family_of
from iclbounds.bayes.model import TaskModel
from iclbounds.confidence.upper_bounds import mean_bound
from iclbounds.core import checks
from iclbounds.core.bound import Bound
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt, as_items
from iclbounds.files.atomic import FileName
from iclbounds.studies import task_checks, version1
from iclbounds.studies.curves import Curve
from iclbounds.studies.engine.jobs import Job
from iclbounds.studies.engine.loop import run_work
from iclbounds.studies.engine.work import Work
from iclbounds.studies.engine.workers import Model, ModelSource
from iclbounds.studies.measurements.measurement import column_of, grouped
from iclbounds.studies.measurements.shuffles import Shuffles, shuffled
from iclbounds.studies.predictor_results import PredictorComparison

_PAIRS = ((1, 2), (3, 4), (5, 6))


class _Exact(NamedTuple):
    """The exact predictor on one format's prompts, with a row for each and a column for each N."""

    probability: Floats
    error: Floats
    wrong_mass: Floats


def _wordings(task_model: TaskModel, true_task: Any) -> dict[int, tuple[Any, ...]]:
    """Return the instructions of each format for which the task model has any."""
    family, truth = family_of(task_model, true_task)
    found = {}
    for format in PromptFormat:
        with contextlib.suppress(InputError):
            found[int(format)] = mixture_for(family, truth, format, None).instructions
    return found


def _draw(
    task_model: TaskModel, true_task: Any, sizes: Sequence[int], n_prompts: int, seed: int
) -> list[Job]:
    """Return a job for each prompt and format. The formats share their pairs, as in Eq. 30."""
    family, truth = family_of(task_model, true_task)
    wordings = _wordings(task_model, true_task)
    any_format = PromptFormat(next(iter(wordings)))
    mixture, jobs = mixture_for(family, truth, any_format, None), []
    for index in range(n_prompts):
        rng = np.random.default_rng([seed, index])
        drawn = sample_prompt(family, truth, any_format, sizes[-1], mixture, rng)
        pairs = [*drawn.demos, (drawn.query, drawn.answer)]
        for format, own in wordings.items():
            picks = [own[i] for i in rng.integers(len(own), size=len(pairs))]
            prompts = [prompt_in(PromptFormat(format), pairs, picks).first(n) for n in sizes]
            labels = tuple({"format": format, "prompt": index, "n_demos": n} for n in sizes)
            jobs.append(
                Job(Shuffles.table, labels, (*prompts, *(shuffled(p, rng) for p in prompts)))
            )
    return jobs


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


def _guarantee(task_model: TaskModel, format: int, wordings: Sequence[Any], **given: Any) -> Bound:
    """Return the bound on the wrong mass that holds under each of a format's instructions."""
    cases: list[dict[str, Any]] = [{"instruction": each} for each in wordings]
    if PromptFormat(format).varying:
        cases = [{"instruction_probs": dict.fromkeys(wordings, 1 / len(wordings))}]
    try:
        logs = [finite_sample_bound(task_model, **given, **case).log for case in cases]
    except NoConvergenceError:
        return Bound.from_log(np.zeros(len(given["n_demos"])), ceiling=1.0, source="trivial")
    source = "Theorem 4.3, finite-sample form"
    worst = np.max(logs, axis=0)
    return Bound.from_log(worst, ceiling=1.0, failure_probability=given["delta"], source=source)


def _eq117(task_model: TaskModel, true_task: Any, sizes: Sequence[int]) -> Bound | None:
    try:
        constants = task_model.constants(true_task=true_task)
    except InputError:  # no finite rate, or no finite odds
        return None
    return posterior_bound(
        n_demos=sizes, n_tasks=constants.n_tasks, max_odds=constants.max_odds, rate=constants.rate
    )


def order_gap(q: Floats, q_shuffled: Floats, delta: float, sharp: bool = False) -> Floats:
    """Return lower bounds on E abs(q − q′)/2 for each column, which hold together."""
    stays = mean_bound(1 - np.abs(q - q_shuffled).T, delta=delta / q.shape[1], sharp=sharp)
    return np.maximum(0, 1 - np.asarray(stays.value)) / 2


def _eq31(
    wrong_masses: Sequence[Floats], errors: Sequence[Floats], delta: float, sharp: bool
) -> dict[str, Bound]:
    share = delta / (2 * errors[0].shape[1])
    wrong_mass = mean_bound(np.maximum(*wrong_masses).T, delta=share, sharp=sharp)
    # The larger bound fails only if that of the larger mean does, so the two cost one share.
    larger = np.maximum(*(mean_bound(each.T, delta=share, sharp=sharp).log for each in errors))
    error = Bound.from_log(larger, ceiling=1.0, failure_probability=share)
    return {
        "sharp": sensitivity_bound(wrong_mass, model_error=error, sharp=True),
        "paper": sensitivity_bound(wrong_mass, model_error=error),
    }


def compare_to_predictor(
    model: Model,
    task_model: TaskModel,
    *,
    true_task: Any,
    n_demos: Sequence[int] | None = None,
    n_prompts: int = 200,
    delta: float = 0.05,
    sharp: bool = False,
    rng: Any = 0,
    model_options: Mapping[str, Any] | None = None,
    checkpoint: FileName | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> PredictorComparison:
    """Measure how far a model is from the exact Bayesian predictor, in each of the six formats.

    Theorem 4.3 and Corollary 4.5 reach a model only through E abs(q − q*), which this measures.
    Eq. 31, 2w + 2ε, then becomes a guarantee. Prompts are drawn from the true task independently,
    so a query may be among its demonstrations. A format is left out if the task model has no
    instruction for it.

    Parameters
    ----------
    model : Scorer, or the name or folder of a LanguageModel
        It reads the task model's labels as text.
    task_model : TaskModel
    true_task
    n_demos : sequence of int, optional
        By default 0, 1, 2, 4, 8 and 16.
    n_prompts : int, default 200
        For each format. Each is scored twice at each N, once shuffled.
    sharp : bool, default False
        Use the sharp forms of `iclbounds.mean_bound` and `iclbounds.finite_sample_bound`.
    delta, rng, model_options, checkpoint, executor, progress
        As in `run_study`.

    Returns
    -------
    PredictorComparison

    Examples
    --------
    >>> import numpy as np, iclbounds as ib
    >>> from iclbounds.studies import compare_to_predictor
    >>> tasks = ib.TaskModel.arithmetic(max_operand=2, noise=0.2)
    >>> class Guesser:
    ...     metadata = {"model": "guesser"}
    ...     def log_prob(self, prompts):
    ...         return np.full(len(prompts), np.log(1 / 7))
    >>> result = compare_to_predictor(Guesser(), tasks, true_task="add", n_demos=[8], n_prompts=20)
    >>> bool(result.model_error[1].mean[0] > 0.3), result.order_gap[1].tolist()
    (True, [0.0])
    """
    checks.flag("sharp", sharp)
    checks.flag("progress", progress)
    checks.instance("task_model", task_model, TaskModel)
    asked = task_checks.USUAL_N_DEMOS if n_demos is None else n_demos
    sizes = sorted({checks.count("n_demos", n) for n in as_items("n_demos", asked, "counts")})
    if not sizes:
        raise InputError("n_demos must hold at least one number, got none")
    count, risk = (
        checks.count("n_prompts", n_prompts, 1),
        checks.real("delta", delta, checks.OPEN_UNIT),
    )
    wordings = _wordings(task_model, true_task)
    n_jobs = count * len(wordings)
    task_checks.refuse_too_many(
        2 * n_jobs * len(sizes), 2 * n_jobs * sum(sizes), "n_prompts or n_demos"
    )
    source = ModelSource.of(model, model_options, executor)
    seed = version1.root_seed(checks.generator(rng))
    jobs = _draw(task_model, true_task, sizes, count, seed)
    settings = {"n_demos": sizes, "n_prompts": count, "prompts_digest": version1.digest(jobs)}
    work = Work(jobs, [Shuffles()], settings, version1.probe_prompts(jobs))
    outcome = run_work(work, source, checkpoint=checkpoint, executor=executor, progress=progress)

    q, gaps, exact = {}, {}, {}
    for (format,), rows in grouped(outcome.tables[Shuffles.table], "format").items():
        q[format], moved = (
            np.exp(column_of(rows, name)).reshape(count, -1)
            for name in ("log_prob", "shuffled_log_prob")
        )
        gaps[format] = order_gap(q[format], moved, risk, sharp)
        prompts = [job.prompts[: len(sizes)] for job in jobs if job.labels[0]["format"] == format]
        exact[format] = _exact(task_model, true_task, prompts)
    errors = {format: np.abs(q[format] - exact[format].probability) for format in q}
    pairs = [(a, b) for a, b in _PAIRS if a in q and b in q]
    sensitivity = {(a, b): Curve(sizes, np.abs(q[a] - q[b]), risk, sharp) for a, b in pairs}
    eq117 = _eq117(task_model, true_task, sizes)
    limits = {"true_task": true_task, "n_demos": sizes, "delta": risk, "sharp": sharp}
    return PredictorComparison(
        n_demos=tuple(sizes),
        predictor_error={f: Curve(sizes, each.error, risk, sharp) for f, each in exact.items()},
        predictor_bound={
            f: _guarantee(task_model, f, own, **limits) for f, own in wordings.items()
        },
        eq117={format: eq117 for format in q if format < 6 and eq117 is not None},
        model_error={format: Curve(sizes, each, risk, sharp) for format, each in errors.items()},
        order_gap=gaps,
        sensitivity=sensitivity,
        sensitivity_bounds={
            (a, b): {
                "direct": sensitivity[a, b].bounds,
                **_eq31(
                    [exact[a].wrong_mass, exact[b].wrong_mass], [errors[a], errors[b]], risk, sharp
                ),
            }
            for a, b in pairs
        },
        delta=risk,
        metadata=outcome.metadata,
    )
