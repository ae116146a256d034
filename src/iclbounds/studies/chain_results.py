"""A guarantee on a chain of thought, and a comparison of several."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iclbounds.confidence.intervals import paired_verdict
from iclbounds.core.bound import Bound
from iclbounds.core.checks import Floats
from iclbounds.core.printing import confidence, counted, rounded_down, rounded_up
from iclbounds.core.strict_json import strict
from iclbounds.core.table import format_table
from iclbounds.studies.repeats import Flags, difference_range, error_bound


@dataclass(frozen=True, repr=False)
class ChainGuarantee:
    """The result of `chain_guarantee`. Print it for a summary.

    Attributes
    ----------
    step_errors : ndarray of bool
        Whether each step is wrong on the correct prefix, of shape (problems, steps). It is
        False past the end of a shorter chain.
    answer_errors : ndarray of bool
        Whether the free-running chain fails to end in the right answer.
    delta : float
    unfinished : ndarray of bool
        Whether that chain still ran on when its room ended. It then counts as wrong in the
        bounds, and decides no verdict.
    is_repeat : ndarray of bool
        Whether the same problem came earlier. Each bound is the larger of those with repeats
        counted once and counted each time.
    n_steps : ndarray of int
        The length of each chain.
    steps_are_exact, answers_are_exact : bool
        False where the model does not say what greedy decoding gives, or cannot generate. Those
        errors are then overstated, and every bound still holds.
    metadata : dict
        The model's.
    example : str or None
        The first problem as the model read it.
    sharp : bool
        Whether differences are bounded by Gaffke's method.
    """

    step_errors: NDArray[np.bool_]
    answer_errors: NDArray[np.bool_]
    delta: float
    unfinished: NDArray[np.bool_]
    is_repeat: NDArray[np.bool_]
    n_steps: NDArray[np.int_]
    steps_are_exact: bool = True
    answers_are_exact: bool = True
    metadata: Mapping[str, Any] = field(default_factory=dict)
    example: str | None = None
    sharp: bool = False

    def _by_step(self) -> list[tuple[Flags, Flags]]:
        """Return each step's errors and repeats, among the chains that have that step."""
        return [
            (errors[self.n_steps > k], self.is_repeat[self.n_steps > k])
            for k, errors in enumerate(self.step_errors.T)
        ]

    @property
    def _is_wrong(self) -> Flags:
        return np.asarray(self.step_errors.any(axis=1))

    @property
    def n_distinct(self) -> int:
        """The number of distinct problems."""
        return int(np.count_nonzero(~self.is_repeat))

    @property
    def error(self) -> float:
        """The share of chains that are wrong somewhere."""
        return float(self._is_wrong.mean())

    @property
    def bound(self) -> Bound:
        """The guarantee on that error, which bounds the final answer's too."""
        return error_bound(self._is_wrong, self.is_repeat, self.delta)

    @property
    def answer_bound(self) -> Bound:
        """A guarantee of its own on the final answer's error, since a wrong chain may end well."""
        return error_bound(self.answer_errors, self.is_repeat, self.delta)

    @property
    def step_rates(self) -> Floats:
        """Each step's measured error, among the chains that have that step."""
        return np.array([errors.mean() for errors, _ in self._by_step()])

    @property
    def step_bounds(self) -> Bound:
        """A bound on each of those errors, at δ/K each, so that all hold together."""
        share = self.delta / self.step_errors.shape[1]
        bounds = [error_bound(*step, share) for step in self._by_step()]
        logs = np.array([bound.log for bound in bounds])
        return replace(bounds[0], log=logs, _log_terms={"mean": logs})

    @property
    def weakest_step(self) -> int | None:
        """The step, from 0, with the highest rate of errors; None if none was ever wrong."""
        return int(self.step_rates.argmax()) if self.error else None

    @property
    def weakest_is_clear(self) -> bool:
        """Whether that step is worse than each other one, with confidence 1 − δ."""
        if (weakest := self.weakest_step) is None:
            return False
        others = [k for k in range(self.step_errors.shape[1]) if k != weakest]
        # A false claim needs one of the other steps to beat the truly weakest.
        share = min(self.delta / max(len(others), 2), 0.25)
        return all(self._is_worse(weakest, k, share) for k in others)

    def _is_worse(self, step: int, other: int, delta: float) -> bool:
        """Return whether one step has the higher rate. That is false at most δ of the time."""
        (errors, repeats), (others, other_repeats) = (self._by_step()[k] for k in (step, other))
        if len(errors) == len(others):  # the same chains have both
            return difference_range(errors, others, repeats, 2 * delta, self.sharp)[0] > 0
        least = 1 - float(error_bound(~errors, repeats, delta / 2))
        return least > float(error_bound(others, other_repeats, delta / 2))

    def _weakest(self) -> str:
        if self.weakest_step is None:
            return "none was wrong"
        return f"{self.weakest_step}{'' if self.weakest_is_clear else ' (cannot tell it apart)'}"

    def to_dict(self) -> dict[str, Any]:
        """Return the members as strict JSON."""
        names = (
            "error",
            "bound",
            "answer_bound",
            "step_bounds",
            "weakest_step",
            "weakest_is_clear",
            "n_distinct",
        )
        return strict({**{name: getattr(self, name) for name in names}, **vars(self)})

    def __repr__(self) -> str:
        rows = [["step", "problems", "error", "bound"]]
        for row in step_rows(self):
            counts = str(row["step"]), str(row["problems"])
            rows.append([*counts, f"{row['error']:.3g}", rounded_up(row["bound"])])
        return "\n".join([*summary(self), format_table(rows), weakest_sentence(self)])


@dataclass(frozen=True, repr=False)
class ChainComparison:
    """The result of `compare_chains`. Print it for a table.

    Attributes
    ----------
    chains : dict of ChainGuarantee
        Each is at δ/k for k decompositions, so that the winner's guarantee holds too.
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
            return [*(f"{rate:.3g}" for rate in rates), rounded_up(float(chain.bound))]

        rows = [
            ["", "answer wrong", "chain wrong", "guarantee", "against direct", "weakest step"],
            ["direct", *cells(self.direct), "", ""],
        ]
        for name, chain in self.chains.items():
            low, high = self.intervals[name]
            verdict = f"{self.verdicts[name]} ({rounded_down(low)} to {rounded_up(high)})"
            rows.append([name, *cells(chain), verdict, chain._weakest()])
        counts = [str(each.unfinished.sum()) for each in (self.direct, *self.chains.values())]
        if set(counts) != {"0"}:
            for row, cell in zip(rows, ["unfinished", *counts], strict=True):
                row.insert(2, cell)
        return format_table(rows, indent="")


def against_direct(
    chains: Mapping[str, ChainGuarantee], direct: ChainGuarantee, *, sharp: bool
) -> dict[str, tuple[float, float]]:
    """Return an interval for each chain's final error minus the direct one; all hold together."""
    share, intervals = direct.delta / len(chains), {}
    for name, chain in chains.items():
        limits = chain.is_repeat | direct.is_repeat, share, sharp
        # An unfinished answer may be right or wrong, so each end takes it as suits that end.
        own, other = (each.answer_errors & ~each.unfinished for each in (chain, direct))
        low, _ = difference_range(own, direct.answer_errors, *limits)
        _, high = difference_range(chain.answer_errors, other, *limits)
        intervals[name] = low, high
    return intervals


def step_rows(chain: ChainGuarantee) -> list[dict[str, Any]]:
    """Return each step's measured error and its bound."""
    columns = zip(chain._by_step(), chain.step_bounds, strict=True)
    return [
        {"step": k, "problems": len(errors), "error": float(errors.mean()), "bound": bound.value}
        for k, ((errors, _), bound) in enumerate(columns)
    ]


def weakest_sentence(chain: ChainGuarantee) -> str:
    """Return which step has the highest rate of errors, counting from 0."""
    return f"Weakest step: {chain._weakest()}"


def unfinished_sentence(chain: ChainGuarantee, what: str) -> list[str]:
    """Return how many answers ran on, if any did."""
    if not (count := int(chain.unfinished.sum())):
        return []
    return [
        f"{counted(count, what)} had not ended when the room did. That counts as wrong in the "
        "bounds, and decides no verdict; max_tokens= (--max-tokens) gives more room."
    ]


def summary(chain: ChainGuarantee) -> list[str]:
    """Return the findings in plain sentences."""
    whole = "" if chain.steps_are_exact else "at most "
    final = "" if chain.answers_are_exact and not chain.unfinished.any() else "at most "
    sentences = [
        f"The chain was wrong on {whole}{100 * chain.error:.3g}% of "
        f"{counted(len(chain.step_errors), 'problem')}, and its final answer on "
        f"{final}{100 * chain.answer_errors.mean():.3g}%.",
        f"With {confidence(chain.delta)} confidence its error is at most "
        f"{rounded_up(float(chain.bound), 4)}.",
    ]
    if chain.answer_errors.mean() < chain.error:
        top = rounded_up(float(chain.answer_bound), 4)
        sentences.append(f"With the same confidence, its final answer's error is at most {top}.")
    if chain.is_repeat.any():
        sentences.append(
            f"They hold only {counted(chain.n_distinct, 'distinct problem')}, so each bound is the "
            "larger of those with repeats counted once and counted each time."
        )
    sentences += unfinished_sentence(chain, "chain")
    if not chain.steps_are_exact:
        sentences.append(
            "The model does not say what greedy decoding gives, so whatever has a probability of "
            "one half or less is counted as wrong."
        )
    if not chain.answers_are_exact:
        sentences.append(
            "The model cannot generate, so every wrong chain is counted as a wrong final answer."
        )
    return sentences
