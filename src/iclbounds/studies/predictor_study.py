"""Measures a model on prompts that are drawn from a `TaskModel`, beside the exact predictor."""

import contextlib
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from iclbounds.bayes.predictor.formats import PromptFormat, mixture_for, prompt_in, sample_prompt
from iclbounds.bayes.latent import family_of
from iclbounds.bayes.model import TaskModel
from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import as_items
from iclbounds.files.atomic import FileName
from iclbounds.studies import task_checks, version1
from iclbounds.studies.engine.jobs import Job
from iclbounds.studies.engine.loop import run_work
from iclbounds.studies.engine.work import Work
from iclbounds.studies.engine.workers import Model, ModelSource
from iclbounds.studies.measurements.measurement import column_of, grouped
from iclbounds.studies.measurements.shuffles import Shuffles, shuffled
from iclbounds.studies.predictor_bounds import Scored, comparison_of
from iclbounds.studies.predictor_results import PredictorComparison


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

    scored = {}
    for (format,), rows in grouped(outcome.tables[Shuffles.table], "format").items():
        q, moved = (
            np.exp(column_of(rows, name)).reshape(count, -1)
            for name in ("log_prob", "shuffled_log_prob")
        )
        prompts = [job.prompts[: len(sizes)] for job in jobs if job.labels[0]["format"] == format]
        scored[format] = Scored(prompts, q, moved)
    return comparison_of(
        scored,
        task_model,
        true_task,
        n_demos=sizes,
        delta=risk,
        sharp=sharp,
        metadata=outcome.metadata,
    )
