"""Guarantees on a language model's chain of thought, and comparisons of decompositions."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from iclbounds.core import checks
from iclbounds.core.bound import Bound
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt, as_items
from iclbounds.files.atomic import FileName
from iclbounds.studies import version1
from iclbounds.studies.chain_judging import judged
from iclbounds.studies.chain_results import ChainComparison, ChainGuarantee, against_direct
from iclbounds.studies.engine.checkpoint import Stored
from iclbounds.studies.engine.jobs import Job, Row
from iclbounds.studies.engine.loop import run_work
from iclbounds.studies.engine.work import Work
from iclbounds.studies.engine.workers import Model, ModelSource
from iclbounds.studies.final_answers import AnswerRule, FinalAnswer, Same
from iclbounds.studies.measurements.chain_steps import (
    ChainAnswers,
    ChainSteps,
    ComparedAnswers,
    step_separator,
)
from iclbounds.studies.problems import checked_problems, refuse_unpaired, repeated_problems, steps
from iclbounds.studies.repeats import Flags, error_bound
from iclbounds.studies.same_inputs import identity_for


class _ChainWork(Work):
    def kept(self, stored: Stored) -> dict[int, list[Row]]:
        """Do again the wrong chains of which format version 2 kept a verdict and no text."""
        finished = super().kept(stored)
        if stored.version > 2:
            return finished
        return {index: rows for index, rows in finished.items() if not any(rows[0]["step_errors"])}


def _measured(
    lm: Model,
    kind: type[ChainSteps],
    groups: Sequence[Sequence[Prompt]],
    *,
    rule: AnswerRule,
    max_tokens: int | None,
    delta: float,
    sharp: bool,
    model_options: Mapping[str, Any] | None,
    checkpoint: FileName | None,
    executor: Executor | None,
    progress: bool,
) -> list[ChainGuarantee]:
    """Return the errors of each group of problems, from one run of the engine."""
    risk, sharp = checks.real("delta", delta, checks.OPEN_UNIT), checks.flag("sharp", sharp)
    room = None if max_tokens is None else checks.count("max_tokens", max_tokens, 1)
    source = ModelSource.of(lm, model_options, executor)
    same_query = identity_for(lm, model_options)
    repeats = [repeated_problems(group, rule, same_query) for group in groups]
    jobs = [
        Job(kind.table, ({"group": number, "problem": index},), (prompt,))
        for number, group in enumerate(groups)
        for index, prompt in enumerate(group)
    ]
    settings = {
        "n_problems": [len(group) for group in groups],
        "prompts_digest": version1.digest(jobs),
        "max_tokens": room,
    }
    # Hashing all weights is slow, and one call in one process has no second model to fear.
    is_guarded = checkpoint is not None or source.has_workers
    probe_prompts = version1.probe_prompts(jobs) if is_guarded else ()
    work = _ChainWork(jobs, [kind(room)], settings, probe_prompts)
    work.examples = [group[0] for group in groups]
    outcome = run_work(work, source, checkpoint=checkpoint, executor=executor, progress=progress)
    rows = iter(outcome.tables[kind.table])
    return [
        replace(
            _guarantee([next(rows) for _ in is_repeat], is_repeat, rule, risk, outcome.metadata),
            example=example,
            sharp=sharp,
        )
        for is_repeat, example in zip(repeats, outcome.examples, strict=True)
    ]


def _guarantee(
    rows: Sequence[Row], is_repeat: Flags, rule: AnswerRule, delta: float, metadata: dict[str, Any]
) -> ChainGuarantee:
    chains = [judged(row, step_separator(metadata), rule) for row in rows]
    n_steps = np.array([row["n_steps"] for row in rows])
    step_errors = np.zeros((len(rows), n_steps.max()), dtype=bool)
    for errors, chain in zip(step_errors, chains, strict=True):
        errors[: len(chain.step_errors)] = chain.step_errors
    return ChainGuarantee(
        checks.frozen(step_errors),
        checks.frozen(np.array([chain.answer_error is not False for chain in chains])),
        delta,
        checks.frozen(np.array([chain.is_unfinished for chain in chains])),
        checks.frozen(is_repeat),
        checks.frozen(n_steps),
        steps_are_exact=all(row["is_exact"] for row in rows),
        answers_are_exact=all(chain.answer_error is not None for chain in chains),
        metadata=metadata,
    )


def chain_guarantee(
    lm: Model,
    prompts: Sequence[Prompt],
    *,
    final_answer: FinalAnswer | None = None,
    same: Same | None = None,
    max_tokens: int | None = None,
    delta: float = 0.05,
    sharp: bool = False,
    model_options: Mapping[str, Any] | None = None,
    checkpoint: FileName | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> ChainGuarantee:
    """Bound the probability that a model's greedy chain goes wrong anywhere.

    The free-running chain is wrong exactly when some step is wrong on the correct prefix, so the
    exact binomial bound on that one event bounds the chain's error. It is the discrete
    counterpart of Theorem 3.1, and holds for problems drawn as these were.

    Parameters
    ----------
    lm : Scorer, or the name or folder of a LanguageModel
        If it gives only log-probabilities, the guarantee holds but is looser.
    prompts : sequence of Prompt
        Independently drawn problems. Each answer is a tuple of steps, and chains may differ in
        length. A problem that is repeated makes no bound tighter.
    final_answer : str or callable, optional
        Picks the answer out of the given chain and out of the model's: a regular expression, of
        which the last match counts, or a function of the chain's text. Where it finds none, or
        returns None, and by default, the answer is the last step.
    same : callable, optional
        ``same(written, right)`` compares two answers. By default numbers are compared by value,
        and other text as it is.
    max_tokens : int, optional
        The room of a free-running chain. By default at least 512, and 8 times the given one's.
    delta : float, default 0.05
        The probability that the guarantee fails.
    sharp : bool, default False
        Tell the weakest step by Gaffke's bound. The guarantee itself is the same, since on zeros
        and ones his bound is the exact binomial one.
    model_options, checkpoint, executor, progress
        As in `run_study`.

    Returns
    -------
    ChainGuarantee

    Notes
    -----
    This is not in the paper. The bound is Clopper and Pearson's [1]_.

    References
    ----------
    .. [1] Clopper and Pearson, "The use of confidence or fiducial limits illustrated in the case of
       the binomial", Biometrika 26, 1934.

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds.adapters import LanguageModel
    >>> from iclbounds.studies import chain_guarantee
    >>> def solved(a, b, c):
    ...     return f"{a}+{b}+{c}", (f"{a}+{b}={a + b}", f"{a + b}+{c}={a + b + c}", a + b + c)
    >>> prompts = [ib.Prompt([solved(1, 5, 2)], *solved(a, 3, 4)) for a in range(4)]
    >>> chain_guarantee(LanguageModel.load("HuggingFaceTB/SmolLM2-135M"), prompts).step_errors.shape
    (4, 3)
    """
    problems = checked_problems("prompts", prompts)
    (guarantee,) = _measured(
        lm,
        ChainAnswers,
        [problems],
        rule=AnswerRule(final_answer, same),
        max_tokens=max_tokens,
        delta=delta,
        sharp=sharp,
        model_options=model_options,
        checkpoint=checkpoint,
        executor=executor,
        progress=progress,
    )
    return guarantee


def stepwise_guarantee(
    lm: Model,
    prompts_by_step: Sequence[Sequence[Prompt]],
    *,
    delta: float = 0.05,
    model_options: Mapping[str, Any] | None = None,
    checkpoint: FileName | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Bound:
    """Bound a chain's error from steps that are measured apart: Σ_k P(step k is wrong).

    Each step gets an exact binomial bound at δ/K. Where whole chains can be measured,
    `chain_guarantee` is tighter.

    Parameters
    ----------
    lm : Scorer, or the name or folder of a LanguageModel
    prompts_by_step : sequence of sequences of Prompt
        For each of the K steps, its own problems with their whole chains as answers. Draw them
        from all problems: a chain too short to have the step counts as right there.
    delta : float, default 0.05
    model_options, checkpoint, executor, progress
        As in `run_study`.

    Returns
    -------
    Bound
        With the terms "step 0", "step 1", and so on.

    Notes
    -----
    This is not in the paper. It is a union bound over Clopper and Pearson's bounds [1]_.

    References
    ----------
    .. [1] Clopper and Pearson, "The use of confidence or fiducial limits illustrated in the case of
       the binomial", Biometrika 26, 1934.

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds.adapters import LanguageModel
    >>> from iclbounds.studies import stepwise_guarantee
    >>> prompts = [ib.Prompt([("1+2+3", ("3+3", 6))], "2+2+1", ("4+1", 5))]
    >>> lm = LanguageModel.load("HuggingFaceTB/SmolLM2-135M")
    >>> list(stepwise_guarantee(lm, [prompts, prompts]).terms)
    ['step 0', 'step 1']
    """
    groups = as_items("prompts_by_step", prompts_by_step, "sequences of Prompts")
    groups = tuple(
        checked_problems(f"prompts_by_step[{k}]", group) for k, group in enumerate(groups)
    )
    lengths = sorted({len(steps(prompt)) for group in groups for prompt in group})
    if lengths[-1:] != [len(groups)]:
        raise InputError(
            f"prompts_by_step has {len(groups)} entries, and must have one for each step of "
            f"its answers, which have {lengths}"
        )
    measured = _measured(
        lm,
        ChainSteps,
        groups,
        rule=AnswerRule(),
        max_tokens=None,
        delta=delta,
        sharp=False,
        model_options=model_options,
        checkpoint=checkpoint,
        executor=executor,
        progress=progress,
    )
    share, terms = measured[0].delta / len(groups), []
    for k, chains in enumerate(measured):
        errors = np.asarray(chains.step_errors[:, k : k + 1].any(axis=1))
        log = error_bound(errors, chains.is_repeat, share).log
        terms.append(Bound.from_log(log, failure_probability=share, source=f"step {k}"))
    return replace(
        sum(terms[1:], terms[0]),
        ceiling=1.0,
        source="Union bound over the steps",
        latex=r"\sum_k P(\text{step } k \text{ is wrong})",
    )


def compare_chains(
    lm: Model,
    decompositions: Mapping[str, Sequence[Prompt]],
    *,
    direct: Sequence[Prompt],
    final_answer: FinalAnswer | None = None,
    same: Same | None = None,
    max_tokens: int | None = None,
    delta: float = 0.05,
    sharp: bool = False,
    model_options: Mapping[str, Any] | None = None,
    checkpoint: FileName | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> ChainComparison:
    """Say whether each decomposition beats answering directly, and which step to repair.

    This is the question of Section 5.2. Final answers are compared problem by problem, with
    `iclbounds.mean_bound` on the differences.

    Parameters
    ----------
    lm : Scorer, or the name or folder of a LanguageModel
        It must be able to generate.
    decompositions : dict
        For each name, prompts as in `chain_guarantee`.
    direct : sequence of Prompt
        The same problems in the same order, answered in one step. A query may be worded in
        another way if its final answer is the same.
    final_answer, same, max_tokens
        As in `chain_guarantee`, and for the direct answers too.
    delta : float, default 0.05
        The probability that any verdict is wrong, and that any decomposition's guarantee fails.
    sharp : bool, default False
        Use Gaffke's bound for the verdicts, which then need fewer problems.
    model_options, checkpoint, executor, progress
        As in `run_study`.

    Returns
    -------
    ChainComparison

    Notes
    -----
    The method is not the paper's. Each guarantee is Clopper and Pearson's bound [1]_, and each
    verdict comes from `iclbounds.difference_interval`.

    References
    ----------
    .. [1] Clopper and Pearson, "The use of confidence or fiducial limits illustrated in the case of
       the binomial", Biometrika 26, 1934.

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds.adapters import LanguageModel
    >>> from iclbounds.studies import compare_chains
    >>> direct = [ib.Prompt([("1+2+3", 6)], "2+2+1", 5)]
    >>> chain = [ib.Prompt([("1+2+3", ("3+3", 6))], "2+2+1", ("4+1", 5))]
    >>> lm = LanguageModel.load("HuggingFaceTB/SmolLM2-135M")
    >>> compare_chains(lm, {"left first": chain}, direct=direct).verdicts
    {'left first': 'cannot tell'}
    """
    checks.instance("decompositions", decompositions, Mapping)
    if not decompositions:
        raise InputError("decompositions must hold at least one, got none")
    plain = checked_problems("direct", direct)
    listed = {
        str(name): checked_problems(repr(name), each) for name, each in decompositions.items()
    }
    rule = AnswerRule(final_answer, same)
    for name, prompts in listed.items():
        refuse_unpaired(name, prompts, plain, rule)
    baseline, *others = _measured(
        lm,
        ComparedAnswers,
        [plain, *listed.values()],
        rule=rule,
        max_tokens=max_tokens,
        delta=delta,
        sharp=sharp,
        model_options=model_options,
        checkpoint=checkpoint,
        executor=executor,
        progress=progress,
    )
    share = baseline.delta / len(others)
    chains = {name: replace(each, delta=share) for name, each in zip(listed, others, strict=True)}
    return ChainComparison(chains, baseline, against_direct(chains, baseline, sharp=sharp))
