"""Guarantees on a language model's chain of thought, and comparisons of decompositions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from iclbounds.core import checks
from iclbounds.core.bound import Bound
from iclbounds.core.confidence import mean_bound, paired_interval, paired_verdict
from iclbounds.core.errors import InputError
from iclbounds.core.progress import progress_bar
from iclbounds.core.prompt import Prompt, as_items
from iclbounds.core.strict_json import strict
from iclbounds.core.table import format_table

if TYPE_CHECKING:
    from iclbounds.adapters import LanguageModel

_PROMPTS_A_CALL = 64


@dataclass(frozen=True, repr=False)
class ChainGuarantee:
    """The result of `chain_guarantee`. Print it for a summary.

    Attributes
    ----------
    step_errors : ndarray of bool
        Whether each step is wrong on the correct prefix, of shape (problems, steps).
    answer_errors : ndarray of bool
        Whether the free-running chain ends in a wrong last step.
    delta : float
    """

    step_errors: NDArray[np.bool_]
    answer_errors: NDArray[np.bool_]
    delta: float

    @property
    def error(self) -> float:
        """The share of chains that are wrong somewhere."""
        return float(self.step_errors.any(axis=1).mean())

    @property
    def bound(self) -> Bound:
        """The guarantee on that error, which bounds the final answer's too."""
        return mean_bound(self.step_errors.any(axis=1), delta=self.delta, binary=True)

    @property
    def step_bounds(self) -> Bound:
        """A bound on each step's error, at δ/K each, so that all hold together."""
        share = self.delta / self.step_errors.shape[1]
        return mean_bound(self.step_errors.T, delta=share, binary=True)

    @property
    def weakest_step(self) -> int | None:
        """The step, from 0, that was wrong most often; None if none ever was."""
        return int(self.step_errors.sum(axis=0).argmax()) if self.error else None

    @property
    def weakest_is_clear(self) -> bool:
        """Whether that step is worse than each other one, with confidence 1 − δ."""
        if self.weakest_step is None:
            return False
        steps = list(self.step_errors.T)
        weakest = steps.pop(self.weakest_step)
        # A false claim needs one of the other steps to beat the truly weakest.
        share = 2 * self.delta / max(len(steps), 2)
        return all(paired_interval(weakest, step, min(share, 0.5))[0] > 0 for step in steps)

    def _weakest(self) -> str:
        if self.weakest_step is None:
            return "none was wrong"
        return f"{self.weakest_step}{'' if self.weakest_is_clear else ' (cannot tell it apart)'}"

    def to_dict(self) -> dict[str, Any]:
        """Return the members as strict JSON."""
        names = ("error", "bound", "step_bounds", "weakest_step", "weakest_is_clear")
        return strict({**{name: getattr(self, name) for name in names}, **vars(self)})

    def __repr__(self) -> str:
        rates = zip(self.step_errors.mean(axis=0), self.step_bounds.value, strict=True)
        rows = [[str(k), f"{rate:.3f}", f"{top:.3f}"] for k, (rate, top) in enumerate(rates)]
        return (
            f"The chain was wrong on {self.error:.1%} of {len(self.step_errors)} problems, and "
            f"its final answer on {self.answer_errors.mean():.1%}.\n"
            f"With {100 * (1 - self.delta):g}% confidence its error is at most {self.bound:.4g}.\n"
            f"{format_table([['step', 'error', 'bound'], *rows])}\n"
            f"Weakest step: {self._weakest()}"
        )


def _problems(name: str, prompts: Sequence[Prompt]) -> tuple[Prompt, ...]:
    problems = as_items(name, prompts, "Prompts")
    if not problems:
        raise InputError(f"{name} must hold at least one Prompt, got none")
    for prompt in problems:
        checks.instance(f"each of {name}", prompt, Prompt)
    return problems


def _steps(prompt: Prompt) -> tuple[Any, ...]:
    return prompt.answer if isinstance(prompt.answer, tuple) else (prompt.answer,)


def chain_guarantee(
    lm: "LanguageModel", prompts: Sequence[Prompt], *, delta: float = 0.05, progress: bool = False
) -> ChainGuarantee:
    """Bound the probability that a model's greedy chain goes wrong anywhere.

    The free-running chain is wrong exactly when some step is wrong on the correct prefix, so the
    exact binomial bound on that one event bounds the chain's error. It is the discrete
    counterpart of Theorem 3.1, and holds for problems drawn as these were.

    Parameters
    ----------
    lm : LanguageModel
    prompts : sequence of Prompt
        Independently drawn problems. Each answer is a tuple of K steps, of which the last is
        the bare final answer.
    delta : float, default 0.05
        The probability that the guarantee fails.
    progress : bool, default False

    Returns
    -------
    ChainGuarantee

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
    problems = _problems("prompts", prompts)
    risk = checks.real("delta", delta, checks.OPEN_UNIT)
    lengths = sorted({len(_steps(prompt)) for prompt in problems})
    if len(lengths) > 1:
        raise InputError(f"every answer must have the same number of steps, got {lengths}")
    separator = lm.metadata["step_separator"].strip() or lm.metadata["step_separator"]
    step_errors, answer_errors = [], np.zeros(len(problems), dtype=bool)
    with progress_bar(len(problems), "problem", progress) as bar:
        for start in range(0, len(problems), _PROMPTS_A_CALL):
            batch = problems[start : start + _PROMPTS_A_CALL]
            scores = lm.token_scores(batch, share_prefixes=True)
            step_errors += [each.step_errors for each in scores]
            wrong = [i for i, each in enumerate(scores) if each.step_errors.any()]
            # Only a chain that slips before its last step can still end well.
            early = [i for i in wrong if scores[i].step_errors[:-1].any()]
            answer_errors[[start + i for i in wrong]] = True
            longest = max(len(each.tokens) for each in scores)
            texts = lm.generate([batch[i] for i in early], max_tokens=2 * longest + 8)
            for i, text in zip(early, texts, strict=True):
                last = text.rpartition(separator)[2].strip()
                answer_errors[start + i] = last != str(_steps(batch[i])[-1]).strip()
            bar.update(len(batch))
    return ChainGuarantee(checks.frozen(step_errors), checks.frozen(answer_errors), risk)


def stepwise_guarantee(
    lm: "LanguageModel", prompts_by_step: Sequence[Sequence[Prompt]], *, delta: float = 0.05
) -> Bound:
    """Bound a chain's error from steps that are measured apart: Σ_k P(step k is wrong).

    Each step gets an exact binomial bound at δ/K. Where whole chains can be measured,
    `chain_guarantee` is tighter.

    Parameters
    ----------
    lm : LanguageModel
    prompts_by_step : sequence of sequences of Prompt
        For each of the K steps, its own problems with their whole chains as answers.
    delta : float, default 0.05

    Returns
    -------
    Bound
        With the terms "step 0", "step 1", and so on.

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
    groups = tuple(_problems(f"prompts_by_step[{k}]", group) for k, group in enumerate(groups))
    lengths = sorted({len(_steps(prompt)) for group in groups for prompt in group})
    if lengths != [len(groups)]:
        raise InputError(
            f"prompts_by_step has {len(groups)} entries, and must have one for each step of "
            f"its answers, which have {lengths}"
        )
    share = checks.real("delta", delta, checks.OPEN_UNIT) / len(groups)
    terms = []
    for k, group in enumerate(groups):
        errors = [each.step_errors[k] for each in lm.token_scores(group, share_prefixes=True)]
        log = mean_bound(errors, delta=share, binary=True).log
        terms.append(Bound.from_log(log, failure_probability=share, source=f"step {k}"))
    return replace(
        sum(terms[1:], terms[0]),
        ceiling=1.0,
        source="Union bound over the steps",
        latex=r"\sum_k P(\text{step } k \text{ is wrong})",
    )


@dataclass(frozen=True, repr=False)
class ChainComparison:
    """The result of `compare_chains`. Print it for a table.

    Attributes
    ----------
    chains : dict of ChainGuarantee
    direct : ChainGuarantee
        The direct answer, as a chain of one step.
    intervals : dict of (float, float)
        For each decomposition, its final answer's error minus the direct answer's. All hold
        together with probability 1 − δ.
    """

    chains: Mapping[str, ChainGuarantee]
    direct: ChainGuarantee
    intervals: Mapping[str, tuple[float, float]]

    @property
    def verdicts(self) -> dict[str, str]:
        """For each decomposition: "better" than the direct answer, "worse" or "cannot tell"."""
        return {name: paired_verdict(*interval) for name, interval in self.intervals.items()}

    def to_dict(self) -> dict[str, Any]:
        """Return the members as strict JSON."""
        return strict({"verdicts": self.verdicts, **vars(self)})

    def __repr__(self) -> str:
        def cells(chain: ChainGuarantee) -> list[str]:
            return [f"{x:.3f}" for x in (chain.answer_errors.mean(), chain.error, chain.bound)]

        rows = [
            ["", "answer wrong", "chain wrong", "guarantee", "against direct", "weakest step"],
            ["direct", *cells(self.direct), "", ""],
        ]
        for name, chain in self.chains.items():
            verdict = "{} ({:+.3f} to {:+.3f})".format(self.verdicts[name], *self.intervals[name])
            rows.append([name, *cells(chain), verdict, chain._weakest()])
        return format_table(rows, indent="")


def compare_chains(
    lm: "LanguageModel",
    decompositions: Mapping[str, Sequence[Prompt]],
    *,
    direct: Sequence[Prompt],
    delta: float = 0.05,
    progress: bool = False,
) -> ChainComparison:
    """Say whether each decomposition beats answering directly, and which step to repair.

    This is the question of Section 5.2. Final answers are compared problem by problem, with
    `iclbounds.mean_bound` on the differences.

    Parameters
    ----------
    lm : LanguageModel
    decompositions : dict
        For each name, prompts as in `chain_guarantee`.
    direct : sequence of Prompt
        The same problems in the same order, answered in one step.
    delta : float, default 0.05
        The probability that any verdict is wrong, and that of each guarantee on its own.
    progress : bool, default False

    Returns
    -------
    ChainComparison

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
    plain = _problems("direct", direct)
    listed = {str(name): _problems(repr(name), each) for name, each in decompositions.items()}
    for name, prompts in listed.items():
        if len(prompts) != len(plain):
            raise InputError(
                f"{name!r} has {len(prompts)} prompts and direct has {len(plain)}; "
                "they must be the same problems"
            )
    baseline = chain_guarantee(lm, plain, delta=delta, progress=progress)
    chains = {
        name: chain_guarantee(lm, prompts, delta=delta, progress=progress)
        for name, prompts in listed.items()
    }
    intervals = {
        name: paired_interval(chain.answer_errors, baseline.answer_errors, delta / len(chains))
        for name, chain in chains.items()
    }
    return ChainComparison(chains, baseline, intervals)
