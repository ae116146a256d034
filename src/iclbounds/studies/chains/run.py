"""Guarantees on a language model's chain of thought, and comparisons of decompositions."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from iclbounds.backends.requests import Request
from iclbounds.confidence.repeats import error_bound
from iclbounds.core import checks
from iclbounds.core.bound import Bound
from iclbounds.core.content import digest
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt, as_items
from iclbounds.files.atomic import FileName
from iclbounds.runs.legacy.other_checkpoints import migrate_chains
from iclbounds.runs.runner import Runner
from iclbounds.runs.trial import Trial
from iclbounds.runs.workers import Model
from iclbounds.studies.chains.comparison import ChainComparison
from iclbounds.studies.chains.final_answers import AnswerRule, FinalAnswer, Same
from iclbounds.studies.chains.guarantee import ChainGuarantee
from iclbounds.studies.chains.measuring import chain_rows
from iclbounds.studies.chains.problems import (
    checked_problems,
    refuse_unpaired,
    repeated_problems,
    steps,
)
from iclbounds.studies.same_inputs import identity_for


def _measured(
    model: Model,
    groups: Sequence[Sequence[Prompt]],
    *,
    rule: AnswerRule,
    max_tokens: int | None,
    needs_text: bool = False,
    delta: float,
    sharp: bool,
    model_options: Mapping[str, Any] | None,
    checkpoint: FileName | None,
    executor: Executor | None,
    progress: bool,
) -> list[ChainGuarantee]:
    """Return the errors of each group of problems, from one run."""
    risk, sharp = checks.real("delta", delta, checks.OPEN_UNIT), checks.flag("sharp", sharp)
    room = None if max_tokens is None else checks.count("max_tokens", max_tokens, 1)
    runner = Runner(model, checkpoint, executor, model_options=model_options, progress=progress)
    same_query = identity_for(model, model_options)
    repeats = np.concatenate([repeated_problems(group, rule, same_query) for group in groups])
    prompts, sizes = [prompt for group in groups for prompt in group], list(map(len, groups))
    with runner:
        settings = {
            "kind": "chains",
            "sharp": sharp,
            "n_problems": sizes,
            "prompts_digest": digest(groups),
        }
        runner.resume(settings, (), partial(migrate_chains, groups))
        runner.start(
            Trial(
                {"steps": [Request("step_errors", prompt) for prompt in prompts]},
                later={"final answers": Request("generate", prompts[0])} if needs_text else {},
                examples=[group[0] for group in groups],
                needs_fingerprint=False,
            )
        )
        rows = iter(zip(chain_rows(runner, prompts, rule, room), repeats.tolist(), strict=True))
    return [
        ChainGuarantee(
            settings={"max_tokens": room},
            metadata=runner.metadata,
            measurements={
                "problems": [
                    {"problem": index, **row, "is_repeat": is_repeat}
                    for index, (row, is_repeat) in enumerate(itertools.islice(rows, size))
                ]
            },
            delta=risk,
            sharp=sharp,
            example=example,
            warnings=tuple(runner.warnings),
        )
        for size, example in zip(sizes, runner.outcome.examples, strict=True)
    ]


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
    counterpart of Theorem 3.1, and holds for new problems from the same distribution.

    Parameters
    ----------
    lm : Scorer, or the name or folder of a LanguageModel
        If it gives only log-probabilities, the guarantee holds but is looser.
    prompts : sequence of Prompt
        Independently drawn problems. Each answer is a tuple of steps, and chains may differ in
        length. A repeated problem keeps its weight in the error, but only distinct problems count
        as samples.
    final_answer : str or callable, optional
        Picks the answer out of the given chain and out of the model's: a regular expression, of
        which the last match counts, or a function of the chain's text. By default, and whenever the
        pattern does not match or the function returns None, the answer is the last step.
    same : callable, optional
        ``same(written, right)`` compares two answers. By default numbers are compared by value,
        and other text as it is.
    max_tokens : int, optional
        The maximum number of tokens in a free-running chain. The default is at least 512, and at
        least 8 times the length of the given chain.
    delta : float, default 0.05
        The probability that the guarantee fails.
    sharp : bool, default False
        Use Gaffke's bound to test whether the weakest step is worse than the others. The guarantee
        itself is the same, since on zeros and ones his bound is the exact binomial one. With
        repeated problems it changes nothing.
    model_options, checkpoint, executor, progress
        As in `run_study`.

    Returns
    -------
    ChainGuarantee

    Notes
    -----
    This is not in the paper. The bound is Clopper and Pearson's [1]_: the 1 − δ quantile of
    Beta(p·m + 1, (1 − p)·m), for m distinct problems. With repeats, p is the larger of the errors
    on all rows and on the distinct problems.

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
    """Bound a chain's error from steps that are measured separately: Σ_k P(step k is wrong).

    Each step gets an exact binomial bound at δ/K. Where whole chains can be measured,
    `chain_guarantee` is tighter.

    Parameters
    ----------
    lm : Scorer, or the name or folder of a LanguageModel
    prompts_by_step : sequence of sequences of Prompt
        For each of the K steps, its own problems with their whole chains as answers. Draw them from
        all problems: a chain that is too short to have the step counts as right at that step.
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
    >>> demos = [("1+2+3", ("3+3", 6)), ("4+1+2", ("5+2", 7)), ("3+5+1", ("8+1", 9))]
    >>> prompts = [ib.Prompt(demos, "2+2+1", ("4+1", 5))]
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
            f"prompts_by_step has {len(groups)} entries, but needs one for each step of its "
            f"longest answer; its answers have {lengths} steps"
        )
    measured = _measured(
        lm,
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
        Use Gaffke's bound for the verdicts, which then need fewer problems. With repeated
        problems it changes nothing.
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
    >>> compare_chains(lm, {"left first": chain}, direct=direct, max_tokens=16).verdicts
    {'left first': 'cannot tell'}
    """
    checks.instance("decompositions", decompositions, Mapping)
    if not decompositions:
        raise InputError("decompositions must hold at least one decomposition, got none")
    plain = checked_problems("direct", direct)
    listed = {
        str(name): checked_problems(repr(name), each) for name, each in decompositions.items()
    }
    rule = AnswerRule(final_answer, same)
    for name, prompts in listed.items():
        refuse_unpaired(name, prompts, plain, rule)
    baseline, *others = _measured(
        lm,
        [plain, *listed.values()],
        rule=rule,
        needs_text=True,
        max_tokens=max_tokens,
        delta=delta,
        sharp=sharp,
        model_options=model_options,
        checkpoint=checkpoint,
        executor=executor,
        progress=progress,
    )
    rows = [
        {"chain": name, **row}
        for name, each in [(None, baseline), *zip(listed, others, strict=True)]
        for row in each.measurements["problems"]
    ]
    return ChainComparison(
        settings=baseline.settings | {"chains": list(listed)},
        metadata=baseline.metadata,
        measurements={"problems": rows},
        delta=baseline.delta,
        sharp=baseline.sharp,
        example=others[0].example,
        warnings=baseline.warnings,
    )
