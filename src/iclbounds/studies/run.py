"""Runs a study of a task."""

import numbers
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.files.atomic import FileName
from iclbounds.studies import task_checks, version1
from iclbounds.studies.engine.loop import run_work
from iclbounds.studies.engine.workers import Model, ModelSource
from iclbounds.studies.plan import Pair, Plan
from iclbounds.studies.planning import warn_if_out_of_reach
from iclbounds.studies.same_inputs import identity_for
from iclbounds.studies.study import Study
from iclbounds.studies.task_work import TaskWork

_USUAL_OTHER, _USUAL_GRADIENTS, _USUAL_PATHS = 10, 10, 5


def run_study(
    model: Model,
    task: Sequence[Pair],
    *,
    correct: str | Sequence[str] = (),
    incorrect: str | Sequence[str] = (),
    n_demos: Sequence[int] | None = None,
    n_prompts: int = 200,
    n_other: int | None = None,
    n_gradients: int | None = None,
    candidates: Mapping[str, Sequence[Pair]] | None = None,
    n_orderings: int = 2,
    n_paths: int | None = None,
    fixed_orders: bool = False,
    labels: Sequence[Any] | bool | None = None,
    templates: Sequence[str] | None = None,
    shuffle: bool = False,
    task_name: str | None = None,
    delta: float = 0.05,
    tolerance: float = 0.1,
    sharp: bool = False,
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
    model : Scorer, or the name or folder of a LanguageModel
    task : sequence of (input, output) pairs
        As from `iclbounds.read_task`. Their order does not matter. An input may be a dict of
        fields, which the model's template shows.
    correct, incorrect : str or sequence of str, optional
        Wordings of the instruction, drawn uniformly. Formats 5 and 6 need several.
    n_demos : sequence of int, optional
        By default 0, 1, 2, 4, 8 and 16, as far as the task has rows.
    n_prompts : int, default 200
        For no instruction, for formats 1 and 2, and for each candidate.
    n_other : int, optional
        Prompts for each of formats 3 to 6. By default 10, and 0 leaves them out.
    n_gradients : int, optional
        Prompts for each format's gradients. By default 10, or none if the model gives none.
    candidates : dict, optional
        Sets of demonstrations by name, to compare on queries that are in none of them.
    n_orderings : int, default 2
        Random orderings of a candidate for each query.
    n_paths : int, optional
        Paths for each candidate's slope. By default 5, or none if the model gives none.
    fixed_orders : bool, default False
        Show each candidate in the order given, so that two orders of one set can be compared.
    labels : sequence or True, optional
        For classification: also measure the error and the loss among these labels. True takes
        the task's own outputs. Templates and candidates are then judged by that loss.
    templates : sequence of str, optional
        Two or more, to compare on the same prompts.
    shuffle : bool, default False
        Also measure how far a shuffle of the demonstrations moves the answer's probability.
    task_name : str, optional
        Names the task's file in the findings and the report.
    delta : float, default 0.05
        The probability that any bound of one curve fails, and that any candidate is misjudged.
    tolerance : float, default 0.1
        The loss or sensitivity that counts as small.
    sharp : bool, default False
        Use Gaffke's bound on each mean, which is tighter. Its proof is a preprint.
    rng : int or Generator, default 0
        Resuming needs the same one.
    model_options : dict, optional
        The keywords of `LanguageModel.load`, for a name or folder.
    checkpoint : str or path, optional
        Keeps finished work, for one study at a time. A run with the same model and settings
        resumes from it, at any `delta`, `tolerance` and `sharp`; others are refused.
    executor : concurrent.futures.Executor, optional
        Runs the jobs. Each worker process loads a LanguageModel once, by its name or folder, and
        is refused if its weights differ from the others'. Any other scorer is pickled.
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
    sharp, shuffle = checks.flag("sharp", sharp), checks.flag("shuffle", shuffle)
    fixed_orders = checks.flag("fixed_orders", fixed_orders)
    if task_name is not None:
        checks.instance("task_name", task_name, str)
    pairs = task_checks.checked_pairs("task", task)
    sets, rivals = (
        task_checks.checked_candidates(candidates),
        task_checks.checked_templates(templates),
    )
    inputs = (x for rows in (pairs, *sets.values()) for x, _ in rows)
    identity = identity_for(model, model_options, inputs, rivals)
    plan = Plan(
        task=pairs,
        correct=task_checks.checked_wordings("correct", correct),
        incorrect=task_checks.checked_wordings("incorrect", incorrect),
        n_demos=task_checks.checked_sizes(n_demos, pairs, identity),
        n_prompts=checks.count("n_prompts", n_prompts, 1),
        n_other=checks.count("n_other", _USUAL_OTHER if n_other is None else n_other),
        n_gradients=checks.count(
            "n_gradients", _USUAL_GRADIENTS if n_gradients is None else n_gradients
        ),
        candidates=sets,
        n_orderings=1 if fixed_orders else checks.count("n_orderings", n_orderings, 1),
        n_paths=checks.count("n_paths", _USUAL_PATHS if n_paths is None else n_paths),
        rng=version1.root_seed(checks.generator(rng)),
        labels=task_checks.checked_labels(labels, pairs),
        templates=rivals,
        identity=identity,
        shuffle=shuffle,
        fixed_orders=fixed_orders,
    )
    if shuffle and plan.n_demos[-1] < 2:
        raise InputError("shuffle needs 2 or more demonstrations among n_demos")
    if fixed_orders and not plan.candidates:
        raise InputError("fixed_orders is for candidates, and none are given")
    task_checks.refuse_no_query(plan)
    task_checks.refuse_oversize(plan)
    if both := set(plan.correct) & set(plan.incorrect):
        raise InputError(f"the instruction {min(both)!r} is given as correct and as incorrect")
    limits = {
        "delta": checks.real("delta", delta, checks.OPEN_UNIT),
        "tolerance": checks.real("tolerance", tolerance, checks.OPEN_UNIT),
    }
    source = ModelSource.of(model, model_options, executor)
    warn_if_out_of_reach(plan, **limits, sharp=sharp, chose_other=n_other is not None)
    options = {"n_gradients": n_gradients, "n_paths": n_paths}
    work = TaskWork(
        plan,
        seed=int(rng) if isinstance(rng, numbers.Integral) else None,
        asked=[name for name, value in options.items() if value is not None],
    )
    outcome = run_work(work, source, checkpoint=checkpoint, executor=executor, progress=progress)
    settings = dict(work.settings)
    if outcome.left_out:
        counts = [work.measurements[table].option for table in outcome.left_out]
        settings |= {name: 0 for name in counts if name} | {"left_out": outcome.left_out}
    return Study(
        settings,
        outcome.metadata,
        {table: rows for table, rows in outcome.tables.items() if rows},
        task_name=task_name,
        example=outcome.examples[0],
        sharp=sharp,
        **limits,
    )
