"""Runs a study: plans it, hands out its jobs, and gathers them."""

import numbers
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.progress import progress_bar
from iclbounds.files.atomic import FileName
from iclbounds.studies import migration, task_checks, version1
from iclbounds.studies.engine.checkpoint import Checkpoint, open_checkpoint
from iclbounds.studies.engine.preflight import preflight
from iclbounds.studies.engine.probe import Probe
from iclbounds.studies.engine.workers import HeldModel, ModelSource, run_job
from iclbounds.studies.plan import Job, Pair, Plan, Row
from iclbounds.studies.study import Study

if TYPE_CHECKING:
    from iclbounds.adapters import LanguageModel


def run_study(
    model: "LanguageModel | FileName",
    task: Sequence[Pair],
    *,
    correct: str | Sequence[str] = (),
    incorrect: str | Sequence[str] = (),
    n_demos: Sequence[int] | None = None,
    n_prompts: int = 200,
    n_other: int = 10,
    n_gradients: int = 10,
    candidates: Mapping[str, Sequence[Pair]] | None = None,
    n_orderings: int = 2,
    n_paths: int = 5,
    delta: float = 0.05,
    tolerance: float = 0.1,
    rng: Any = 0,
    model_options: Mapping[str, Any] | None = None,
    checkpoint: FileName | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Study:
    """Measure how a model's loss and its sensitivity to instructions fall with demonstrations.

    The loss is 1 − q, and the sensitivity is E|q(i) − q(i′)|, the left side of Eq. 30. The bounds
    are over prompts drawn independently from `task`: a query at random, and demonstrations
    without replacement from the rows that have another input.

    Parameters
    ----------
    model : LanguageModel, or a name or folder
    task : sequence of (input, output) pairs
        As from `iclbounds.read_task`. Their order does not matter.
    correct, incorrect : str or sequence of str, optional
        Wordings of the instruction, drawn uniformly. Formats 5 and 6 need several.
    n_demos : sequence of int, optional
        By default 0, 1, 2, 4, 8 and 16, as far as the task has rows.
    n_prompts : int, default 200
        For no instruction, for formats 1 and 2, and for each candidate.
    n_other, n_gradients : int, default 10
        Prompts for each of formats 3 to 6, and for each format's gradients. 0 leaves them out.
    candidates : dict, optional
        Sets of demonstrations by name, to compare on queries that are in none of them.
    n_orderings : int, default 2
        Random orderings of a candidate for each query.
    n_paths : int, default 5
        Paths for each candidate's slope.
    delta : float, default 0.05
        The probability that any bound of one curve fails, and that any candidate is misjudged.
    tolerance : float, default 0.1
        The loss or sensitivity that counts as small.
    rng : int or Generator, default 0
        Resuming needs the same one.
    model_options : dict, optional
        The keywords of `LanguageModel.load`, for a name or folder.
    checkpoint : str or path, optional
        Keeps finished work, for one study at a time. A run with the same model and settings
        resumes from it, at any `delta` and `tolerance`; others are refused.
    executor : concurrent.futures.Executor, optional
        Runs the jobs. Each worker process loads the model once, by its name or folder, and is
        refused if its weights differ from the others'.
    progress : bool, default False

    Returns
    -------
    Study

    Examples
    --------
    >>> from iclbounds.adapters import LanguageModel
    >>> from iclbounds.studies import run_study
    >>> lm = LanguageModel.load("HuggingFaceTB/SmolLM2-135M")
    >>> task = [("go", "went"), ("eat", "ate"), ("see", "saw"), ("run", "ran")]
    >>> study = run_study(lm, task, n_prompts=3)
    >>> study.loss[0].n_demos, study.loss[0].bounds.shape
    ((0, 1, 2), (3,))
    """
    pairs = task_checks.checked_pairs("task", task)
    plan = Plan(
        task=pairs,
        correct=task_checks.checked_wordings("correct", correct),
        incorrect=task_checks.checked_wordings("incorrect", incorrect),
        n_demos=task_checks.checked_sizes(n_demos, pairs),
        n_prompts=checks.count("n_prompts", n_prompts, 1),
        n_other=checks.count("n_other", n_other),
        n_gradients=checks.count("n_gradients", n_gradients),
        candidates=task_checks.checked_candidates(candidates, pairs),
        n_orderings=checks.count("n_orderings", n_orderings, 1),
        n_paths=checks.count("n_paths", n_paths),
        rng=version1.root_seed(checks.generator(rng)),
    )
    task_checks.refuse_oversize(plan)
    if both := set(plan.correct) & set(plan.incorrect):
        raise InputError(f"the instruction {min(both)!r} is given as correct and as incorrect")
    limits = {
        "delta": checks.real("delta", delta, checks.OPEN_UNIT),
        "tolerance": checks.real("tolerance", tolerance, checks.OPEN_UNIT),
    }
    source = _source(model, model_options, executor)
    jobs = version1.draw_jobs(plan, task_checks.identity)
    settings = version1.settings(plan, jobs)
    seed = int(rng) if isinstance(rng, numbers.Integral) else None
    with open_checkpoint(checkpoint) as saved, closing(source):
        probe = _start(saved, {"settings": settings, "seed": seed}, source, plan, jobs, executor)
        waiting = {i: job for i, job in enumerate(jobs) if i not in saved.finished}
        with (
            progress_bar(len(waiting), "job", progress) as bar,
            closing(_results(partial(run_job, source, probe), waiting, executor)) as results,
        ):
            for index, measured in results:
                saved.add(index, measured)
                bar.update()
    tables: dict[str, list[Row]] = defaultdict(list)
    for index, job in enumerate(jobs):
        tables[job.table] += saved.finished[index]
    return Study(settings, probe.found["metadata"], dict(tables), **limits)


def _source(model: Any, options: Mapping[str, Any] | None, executor: Any) -> ModelSource:
    if executor is not None:
        checks.instance("executor", executor, Executor)
    if options is not None:
        checks.instance("model_options", options, Mapping)
    if isinstance(model, str | os.PathLike):
        return ModelSource(os.fspath(model), dict(options or {}))
    if not hasattr(model, "sweep"):
        raise InputError(
            f"model must be a LanguageModel, a name or a folder, got {type(model).__name__}"
        )
    if options:
        raise InputError("model_options is for a name or folder, and model is already loaded")
    if executor is not None and not isinstance(executor, ThreadPoolExecutor):
        raise InputError(
            "with an executor of other processes, model must be a name or a folder from "
            "save_pretrained, so that each worker loads it once; got a LanguageModel"
        )
    return ModelSource(HeldModel(model), {})


def _start(
    saved: Checkpoint,
    header: dict[str, Any],
    source: ModelSource,
    plan: Plan,
    jobs: list[Job],
    executor: Executor | None,
) -> Probe:
    """Check the study against the model and the checkpoint, which changes only if all is well."""
    stored, kept = saved.stored, {}
    if stored is not None:
        migration.refuse_other_draw(plan, jobs, stored)
        stored.refuse_other_settings(header["settings"], header["seed"])
        stored.refuse_misplaced(jobs)
        kept = migration.kept_jobs(jobs, stored)
    check = partial(preflight, source, plan, jobs, stored)
    start = check() if executor is None else executor.submit(check).result()
    if executor is not None:  # a worker's own warnings reach nobody
        for message in start.warnings:
            warnings.warn(message, stacklevel=3)
    saved.start(header | {"probe": start.probe.found}, kept | start.finished)
    return start.probe


def _results(
    work: Callable[[Job], list[Row]], jobs: Mapping[int, Job], executor: Executor | None
) -> Generator[tuple[int, list[Row]], None, None]:
    """Yield each job's index and rows, as they finish."""
    if executor is None:
        yield from ((index, work(job)) for index, job in jobs.items())
        return
    futures = {executor.submit(work, job): index for index, job in jobs.items()}
    try:
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        for future in futures:
            future.cancel()
