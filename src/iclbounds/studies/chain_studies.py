"""Guarantees on a language model's chain of thought, and comparisons of decompositions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from iclbounds.confidence.intervals import paired_interval, paired_verdict
from iclbounds.confidence.upper_bounds import mean_bound
from iclbounds.core import checks
from iclbounds.core.bound import Bound
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.printing import confidence, rounded_down, rounded_up
from iclbounds.core.progress import progress_bar
from iclbounds.core.prompt import Prompt, as_items
from iclbounds.core.strict_json import strict
from iclbounds.core.table import format_table
from iclbounds.studies.problems import checked_problems, ends_well, refuse_unpaired, steps

if TYPE_CHECKING:
    from iclbounds.adapters import LanguageModel

_PROMPTS_A_CALL = 64


@dataclass(frozen=True, repr=False)
class ChainGuarantee:
    """The result of `chain_guarantee`. Print it for a summary.

    Attributes
    ----------
    step_errors : ndarray of bool
        Whether each step is wrong on the correct prefix, of shape (problems, steps). It is
        False past the end of a shorter chain.
    answer_errors : ndarray of bool
        Whether the free-running chain ends in a wrong last step.
    delta : float
    n_steps : ndarray of int, optional
        The length of each chain. By default all are as long as `step_errors` is wide.
    """

    step_errors: NDArray[np.bool_]
    answer_errors: NDArray[np.bool_]
    delta: float
    n_steps: NDArray[np.int_] | None = None

    def _by_step(self) -> list[NDArray[np.bool_]]:
        """Return each step's errors, among the chains that have that step."""
        if self.n_steps is None:
            return list(self.step_errors.T)
        return [errors[self.n_steps > k] for k, errors in enumerate(self.step_errors.T)]

    @property
    def error(self) -> float:
        """The share of chains that are wrong somewhere."""
        return float(self.step_errors.any(axis=1).mean())

    @property
    def bound(self) -> Bound:
        """The guarantee on that error, which bounds the final answer's too."""
        return mean_bound(self.step_errors.any(axis=1), delta=self.delta, binary=True)

    @property
    def step_rates(self) -> Floats:
        """Each step's measured error, among the chains that have that step."""
        return np.array([errors.mean() for errors in self._by_step()])

    @property
    def step_bounds(self) -> Bound:
        """A bound on each of those errors, at δ/K each, so that all hold together."""
        share = self.delta / self.step_errors.shape[1]
        bounds = [mean_bound(errors, delta=share, binary=True) for errors in self._by_step()]
        logs = np.array([bound.log for bound in bounds])
        return replace(bounds[0], log=logs, _log_terms={"mean": logs})

    @property
    def weakest_step(self) -> int | None:
        """The step, from 0, that was wrong most often; None if none ever was."""
        return int(self.step_errors.sum(axis=0).argmax()) if self.error else None

    @property
    def weakest_is_clear(self) -> bool:
        """Whether that step is worse than each other one, with confidence 1 − δ."""
        if self.weakest_step is None:
            return False
        others = list(self.step_errors.T)
        weakest = others.pop(self.weakest_step)
        # A false claim needs one of the other steps to beat the truly weakest.
        share = 2 * self.delta / max(len(others), 2)
        return all(paired_interval(weakest, step, min(share, 0.5))[0] > 0 for step in others)

    def _weakest(self) -> str:
        if self.weakest_step is None:
            return "none was wrong"
        return f"{self.weakest_step}{'' if self.weakest_is_clear else ' (cannot tell it apart)'}"

    def to_dict(self) -> dict[str, Any]:
        """Return the members as strict JSON."""
        names = ("error", "bound", "step_bounds", "weakest_step", "weakest_is_clear")
        return strict({**{name: getattr(self, name) for name in names}, **vars(self)})

    def __repr__(self) -> str:
        rows = [["step", "problems", "error", "bound"]]
        for k, errors in enumerate(self._by_step()):
            top = rounded_up(self.step_bounds.value[k])
            rows.append([str(k), str(len(errors)), f"{errors.mean():.3g}", top])
        return (
            f"The chain was wrong on {100 * self.error:.3g}% of {len(self.step_errors)} problems, "
            f"and its final answer on {100 * self.answer_errors.mean():.3g}%.\n"
            f"With {confidence(self.delta)} confidence its error is at most "
            f"{rounded_up(self.bound.value, 4)}.\n"
            f"{format_table(rows)}\n"
            f"Weakest step: {self._weakest()}"
        )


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
        Independently drawn problems. Each answer is a tuple of steps, of which the last is the
        bare final answer. Chains may differ in length.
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
    problems = checked_problems("prompts", prompts)
    risk = checks.real("delta", delta, checks.OPEN_UNIT)
    n_steps = np.array([len(steps(prompt)) for prompt in problems])
    step_errors = np.zeros((len(problems), n_steps.max()), dtype=bool)
    answer_errors = np.zeros(len(problems), dtype=bool)
    with progress_bar(len(problems), "problem", progress) as bar:
        for start in range(0, len(problems), _PROMPTS_A_CALL):
            scores = lm.token_scores(problems[start : start + _PROMPTS_A_CALL], share_prefixes=True)
            for index, each in enumerate(scores, start):
                step_errors[index, : n_steps[index]] = each.step_errors
            wrong = [i for i, each in enumerate(scores, start) if each.step_errors.any()]
            longest = max(len(each.tokens) for each in scores)
            recovered = ends_well(lm, [problems[i] for i in wrong], longest)
            answer_errors[wrong] = np.logical_not(recovered)
            bar.update(len(scores))
    return ChainGuarantee(
        checks.frozen(step_errors), checks.frozen(answer_errors), risk, checks.frozen(n_steps)
    )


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
        For each of the K steps, its own problems with their whole chains as answers. Draw them
        from all problems: a chain too short to have the step counts as right there.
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
    groups = tuple(
        checked_problems(f"prompts_by_step[{k}]", group) for k, group in enumerate(groups)
    )
    lengths = sorted({len(steps(prompt)) for group in groups for prompt in group})
    if lengths[-1:] != [len(groups)]:
        raise InputError(
            f"prompts_by_step has {len(groups)} entries, and must have one for each step of "
            f"its answers, which have {lengths}"
        )
    share = checks.real("delta", delta, checks.OPEN_UNIT) / len(groups)
    terms = []
    for k, group in enumerate(groups):
        scores = lm.token_scores(group, share_prefixes=True)
        errors = [each.step_errors[k : k + 1].any() for each in scores]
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
            rates = chain.answer_errors.mean(), chain.error
            return [*(f"{rate:.3g}" for rate in rates), rounded_up(chain.bound.value)]

        rows = [
            ["", "answer wrong", "chain wrong", "guarantee", "against direct", "weakest step"],
            ["direct", *cells(self.direct), "", ""],
        ]
        for name, chain in self.chains.items():
            low, high = self.intervals[name]
            verdict = f"{self.verdicts[name]} ({rounded_down(low)} to {rounded_up(high)})"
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
        The same problems in the same order, answered in one step. A query may be worded in
        another way if its final answer is the same.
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
    plain = checked_problems("direct", direct)
    listed = {
        str(name): checked_problems(repr(name), each) for name, each in decompositions.items()
    }
    for name, prompts in listed.items():
        refuse_unpaired(name, prompts, plain)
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
