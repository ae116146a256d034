"""Runs a study of a task."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import as_items
from iclbounds.core.strict_json import strict
from iclbounds.files.atomic import FileName
from iclbounds.runs.legacy.study_checkpoints import migrate_study
from iclbounds.runs.runner import Runner
from iclbounds.runs.store import FIXED_IF_SHARP
from iclbounds.runs.trial import Trial
from iclbounds.runs.workers import Model
from iclbounds.studies import task_checks
from iclbounds.studies.blame import blame
from iclbounds.studies.draws import Draws
from iclbounds.studies.measurement import Measurement, table_of
from iclbounds.studies.measurements import SUMMARIES, built_in
from iclbounds.studies.plan import GROWING, USUAL_COUNTS, USUAL_LIMITS, Pair, Plan
from iclbounds.studies.planning import out_of_reach
from iclbounds.studies.rows import Row
from iclbounds.studies.same_inputs import identity_for
from iclbounds.studies.sampler import Sampler, root_seed
from iclbounds.studies.settling import settle
from iclbounds.studies.study import Study

#: The tables that not every model can give, and the option that asks for each.
_OPTIONS = {"gradients": "n_gradients", "paths": "n_paths"}
_DEMOS_SHOWN = 2


def run_study(
    model: Model,
    task: Sequence[Pair],
    *,
    correct: str | Sequence[str] = (),
    incorrect: str | Sequence[str] = (),
    n_demos: Sequence[int] | None = None,
    n_prompts: int | None = None,
    max_prompts: int | None = None,
    queries: Sequence[Pair] | None = None,
    each_once: bool = False,
    n_other: int | None = None,
    n_gradients: int | None = None,
    candidates: Mapping[str, Sequence[Pair]] | None = None,
    n_orderings: int = 2,
    n_paths: int | None = None,
    fixed_orders: bool = False,
    labels: Sequence[Any] | bool | None = None,
    templates: Sequence[str] | None = None,
    shuffle: bool = False,
    also: Sequence[Measurement] = (),
    task_name: str | None = None,
    queries_name: str | None = None,
    delta: float = USUAL_LIMITS["delta"],
    tolerance: float = USUAL_LIMITS["tolerance"],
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
        By default, those of 0, 1, 2, 4, 8 and 16 for which the task has enough rows.
    n_prompts : int, optional
        The number of prompts with no instruction, in each of formats 1 and 2, and for each
        candidate. By default 200.
    max_prompts : int, optional
        Add prompts to the main loss curve, 10% at a time, until the loss at each N is shown to be
        under or over the tolerance, or the curve has this many prompts. The main curve is the loss
        under a correct instruction or, if none is given, with no instruction.
    queries : sequence of (input, output) pairs, optional
        Draw the queries from these rows, and only the demonstrations from `task`.
    each_once : bool, default False
        Ask each query once, instead of drawing `n_prompts` queries at random. Candidates are scored
        on every query that is in no candidate set, and formats 3 to 6 on `n_other` of the queries.
    n_other : int, optional
        Prompts for each of formats 3 to 6. By default 10, and 0 leaves them out.
    n_gradients : int, optional
        Prompts for each format's gradients. By default 10, or none if the model gives none.
    candidates : dict, optional
        Sets of demonstrations by name, to be compared on queries that are in none of the sets.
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
        Two or more templates, to compare on the same prompts.
    shuffle : bool, default False
        Also measure how far a shuffle of the demonstrations moves the answer's probability.
    also : sequence of Measurement, optional
        Measurements of your own.
    task_name, queries_name : str, optional
        The names by which the findings and the report refer to the task and the queries.
    delta : float, default 0.05
        The probability that any bound of one curve fails, and that any candidate is misjudged.
    tolerance : float, default 0.1
        The loss or sensitivity that counts as small.
    sharp : bool, default False
        Use Gaffke's bound on each mean, which is tighter. Its proof is a preprint, and such a
        study cannot be extended.
    rng : int or Generator, default 0
        Resuming needs the same one.
    model_options : dict, optional
        The keywords of `LanguageModel.load`, for a name or folder.
    checkpoint : str or path, optional
        A file that stores finished work. Only one study can use it at a time. A run with the same
        model and settings resumes from it, at any `delta` and `tolerance`. With more prompts or
        other `n_demos`, it asks only for what is new. Other changes are refused.
    executor : concurrent.futures.Executor, optional
        Runs the batches. Each worker process loads a LanguageModel once, by its name or folder, and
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
    each_once = checks.flag("each_once", each_once)
    for name, text in (("task_name", task_name), ("queries_name", queries_name)):
        if text is not None:
            checks.instance(name, text, str)
    most = None if max_prompts is None else checks.count("max_prompts", max_prompts, 1)
    asked = None if queries is None else task_checks.checked_pairs("queries", queries)
    pairs = task_checks.checked_pairs("task", task)
    sets, rivals = (
        task_checks.checked_candidates(candidates),
        task_checks.checked_templates(templates),
    )
    inputs = (x for rows in (pairs, asked or [], *sets.values()) for x, _ in rows)
    identity = identity_for(model, model_options, inputs, rivals)
    plan = Plan(
        task=pairs,
        correct=task_checks.checked_wordings("correct", correct),
        incorrect=task_checks.checked_wordings("incorrect", incorrect),
        n_demos=task_checks.checked_sizes(n_demos, pairs, asked, identity),
        n_prompts=task_checks.checked_n_prompts(
            n_prompts, most, len(asked or pairs), each_once=each_once, sharp=sharp
        ),
        n_other=min(_count("n_other", n_other), len(asked or pairs))
        if each_once
        else _count("n_other", n_other),
        n_gradients=_count("n_gradients", n_gradients),
        candidates=sets,
        n_orderings=1 if fixed_orders else checks.count("n_orderings", n_orderings, 1),
        n_paths=_count("n_paths", n_paths),
        rng=root_seed(checks.generator(rng)),
        labels=task_checks.checked_labels(labels, pairs + (asked or [])),
        templates=rivals,
        identity=identity,
        shuffle=shuffle,
        fixed_orders=fixed_orders,
        queries=asked,
        each_once=each_once,
        max_prompts=most,
    )
    if shuffle and plan.n_demos[-1] < 2:
        raise InputError(
            "shuffle needs 2 or more demonstrations; add a value of at least 2 to n_demos"
        )
    if fixed_orders and not plan.candidates:
        raise InputError("fixed_orders is for candidates, but no candidates are given")
    task_checks.refuse_no_query(plan)
    task_checks.refuse_oversize(plan)
    if both := set(plan.correct) & set(plan.incorrect):
        raise InputError(f"the instruction {min(both)!r} is given as correct and as incorrect")
    limits = {
        "delta": checks.real("delta", delta, checks.OPEN_UNIT),
        "tolerance": checks.real("tolerance", tolerance, checks.OPEN_UNIT),
    }
    own = _checked_measurements(also)
    counts = {"gradients": n_gradients, "paths": n_paths}
    seed = int(rng) if isinstance(rng, numbers.Integral) else None
    settings = plan.settings() | {"seed": seed} | ({"queries_name": queries_name} if asked else {})
    # Gaffke's bound does not survive a second look, nor does any on queries without replacement.
    free = {*GROWING, "max_prompts", "queries_name"}
    free -= set(FIXED_IF_SHARP) if sharp else {"n_other"} if each_once else set()
    runner = Runner(model, checkpoint, executor, model_options=model_options, progress=progress)
    for message in out_of_reach(plan, **limits, sharp=sharp, chose_other=n_other is not None):
        runner.warn(message)
    with runner:
        runner.resume(
            {"kind": "study", "sharp": sharp} | settings, free, partial(migrate_study, plan)
        )
        optional = {"tokens", *(table for table, count in counts.items() if count is None)}
        tables = _measure(runner, plan, [*built_in(), *own], frozenset(optional), **limits)
    if left_out := runner.outcome.left_out:
        settings |= {_OPTIONS[table]: 0 for table in left_out if table in _OPTIONS}
        settings["left_out"] = left_out
    study = Study(
        settings=settings,
        metadata=runner.metadata,
        measurements=tables,
        sharp=sharp,
        example=runner.outcome.examples[0],
        warnings=tuple(runner.warnings),
        task_name=task_name,
        delta=limits["delta"],
        tolerance=limits["tolerance"],
    )
    try:
        return replace(study, _also=own) if own else study
    except Exception as error:  # a slip in the user's findings must not cost the measurements
        error.study = study  # type: ignore[attr-defined]
        error.add_note("The study without these findings is this error's attribute `study`.")
        raise


# With its types, this signature would fill a screen of help(). The docstring gives them.
run_study.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [
        each.replace(annotation=each.empty)
        for each in inspect.signature(run_study).parameters.values()
    ]
)


def _count(name: str, value: int | None) -> int:
    return checks.count(name, USUAL_COUNTS[name] if value is None else value)


def _checked_measurements(also: Any) -> tuple[Measurement, ...]:
    taken = {*SUMMARIES, *map(table_of, built_in())}
    own = as_items("also", also, "measurements")
    for each in own:
        hooks = (getattr(each, name, None) for name in ("requests", "rows", "findings"))
        if isinstance(each, type) or not all(map(callable, hooks)):
            raise InputError(
                f"each of also must be an object with requests, rows and findings, got {each!r}"
            )
        if (table := table_of(each)) in taken:
            raise InputError(
                f"the table {table!r} is taken; give that measurement another name in its `table` "
                "attribute"
            )
        taken.add(table)
    return own


def _measure(
    runner: Runner,
    plan: Plan,
    measurements: Sequence[Measurement],
    optional: frozenset[str],
    **limits: float,
) -> dict[str, list[Row]]:
    """Return the rows of each measurement that has any."""
    draws = Draws(plan, Sampler(plan.rng, runner.store.draws))
    shown = max(n for n in plan.n_demos if n <= max(_DEMOS_SHOWN, plan.n_demos[0]))
    named = {table_of(each): each for each in measurements}
    sets = {f"candidate {name!r}": demos for name, demos in plan.candidates.items()}
    runner.start(
        Trial(
            {table: list(each.requests(draws)) for table, each in named.items()},
            optional,
            advice={
                table: f". With {name}=0, or --{name.replace('_', '-')} 0, the {table} are left out"
                for table, name in _OPTIONS.items()
            },
            blame=partial(blame, {"the task": plan.task, "the queries": plan.asked, **sets}),
            examples=[draws.prompts(count=1)[0].first(shown)],
        )
    )
    if plan.max_prompts:
        draws._n_settled = settle(runner, draws, most=plan.max_prompts, **limits)
        runner.answers(named["samples"].requests(draws))  # together, and not row by row
    tables = {}
    for table, each in named.items():
        if table not in runner.outcome.left_out and (rows := list(each.rows(draws, runner))):
            for row in rows:
                checks.instance(f"each row of {table}", row, dict)
            tables[table] = strict(rows, f"a row of {table}")
    return tables
