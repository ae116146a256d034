"""Measures a model on prompts that are drawn from a `TaskModel`, beside the exact predictor."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from iclbounds.backends.requests import Request
from iclbounds.bayes.model import TaskModel
from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import as_items
from iclbounds.files.atomic import FileName
from iclbounds.runs.legacy.other_checkpoints import migrate_predictor
from iclbounds.runs.runner import Runner
from iclbounds.runs.trial import Trial
from iclbounds.runs.workers import Model
from iclbounds.studies import task_checks
from iclbounds.studies.predictor.bounds import Scored, comparison_of
from iclbounds.studies.predictor.draws import TrueTask
from iclbounds.studies.predictor.results import PredictorComparison
from iclbounds.studies.sampler import Sampler, root_seed


def compare_to_predictor(
    model: Model,
    task_model: TaskModel,
    *,
    true_task: Any,
    n_demos: Sequence[int] | None = None,
    formats: Sequence[int] | None = None,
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

    Theorem 4.3 and Corollary 4.5 apply to a model only through E abs(q − q*), the mean distance
    between the model's probability of the answer and the exact predictor's. This function measures
    that distance. Eq. 31, 2w + 2ε, and its tight form then become guarantees. Prompts are drawn
    from the true task independently, so a query may be among its demonstrations.

    Parameters
    ----------
    model : Scorer, or the name or folder of a LanguageModel
        It reads the task model's labels as text.
    task_model : TaskModel
    true_task
    n_demos : sequence of int, optional
        By default 0, 1, 2, 4, 8 and 16.
    formats : sequence of int, optional
        From 0, which has no instruction, to 6. By default each of the six that the task model has
        instructions for, or format 0 if it has none. A sensitivity needs both formats of a pair.
    n_prompts : int, default 200
        The number of prompts per format. Each is scored twice at each N: once as drawn, and once
        with its demonstrations shuffled.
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
    task = TrueTask(task_model, true_task)
    chosen = task.formats(formats)
    n_sweeps = 2 * count * len(chosen)
    task_checks.refuse_too_many(
        n_sweeps * len(sizes), n_sweeps * sum(sizes), "n_prompts or n_demos"
    )
    root = root_seed(checks.generator(rng))
    seed = int(rng) if isinstance(rng, numbers.Integral) else None
    settings = {"n_demos": sizes, "n_prompts": count, "rng": root, "seed": seed}
    with Runner(
        model, checkpoint, executor, model_options=model_options, progress=progress
    ) as runner:
        identified = {"kind": "predictor", "sharp": sharp, **settings, "task_digest": task.digest()}
        runner.resume(
            identified, () if sharp else ("n_demos", "n_prompts"), partial(migrate_predictor, task)
        )
        sampler = Sampler(root, runner.store.draws)
        drawn = {format: task.draw(sampler, format, sizes, count) for format in chosen}
        requests = {
            format: [Request("log_prob", each) for part in both for row in part for each in row]
            for format, both in drawn.items()
        }
        everything = [request for own in requests.values() for request in own]
        runner.start(
            Trial({"samples": everything}, examples=[everything[len(sizes) > 1].prompts[0]])
        )
        scored = {
            format: Scored(drawn[format][0], *np.exp(runner.answers(own)).reshape(2, count, -1))
            for format, own in requests.items()
        }
    result = comparison_of(
        scored,
        task_model,
        true_task,
        n_demos=sizes,
        delta=risk,
        sharp=sharp,
        rng=np.random.default_rng(root),
        metadata=runner.metadata,
    )
    return replace(
        result,
        settings=result.settings | settings,
        example=runner.outcome.examples[0],
        warnings=tuple(runner.warnings),
    )
