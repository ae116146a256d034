"""A guarantee on a chain of thought."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from iclbounds.confidence.repeats import Flags, difference_range, error_bound
from iclbounds.confidence.upper_bounds import limit_as_bound
from iclbounds.core import checks
from iclbounds.core.bound import Bound
from iclbounds.core.checks import Floats, Ints
from iclbounds.core.printing import confidence, counted, percent_rounded_up, printable, rounded_up
from iclbounds.core.strict_json import strict
from iclbounds.core.table import format_table
from iclbounds.studies.result import Finding, Result, Tables, figure
from iclbounds.studies.rows import Row

SCOPE = "for greedy decoding, on problems drawn independently from the same distribution."


@dataclass(frozen=True, kw_only=True, repr=False)
class ChainGuarantee(Result):
    """The `Result` of `chain_guarantee`. Print it for a summary.

    Its table "problems" holds what the model wrote for each. A repeated problem keeps its
    weight in each rate, but only distinct problems count as samples.
    """

    _KIND, _MAIN_TABLE = "chain", "steps"

    @functools.cached_property
    def _rows(self) -> list[Row]:
        return sorted(self.measurements["problems"], key=lambda row: row["problem"])

    def _flags(self, column: str) -> Flags:
        return checks.frozen(np.array([row[column] is not False for row in self._rows]))

    @functools.cached_property
    def n_steps(self) -> Ints:
        """The length of each chain."""
        return checks.frozen(np.array([len(row["step_errors"]) for row in self._rows]))

    @functools.cached_property
    def step_errors(self) -> Flags:
        """Whether each step is wrong on the correct prefix, of shape (problems, steps).

        It is False past the end of a shorter chain.
        """
        errors = np.zeros((len(self._rows), self.n_steps.max()), dtype=bool)
        for own, row in zip(errors, self._rows, strict=True):
            own[: len(row["step_errors"])] = row["step_errors"]
        return checks.frozen(errors)

    @functools.cached_property
    def answer_errors(self) -> Flags:
        """Whether each free-running chain fails to end in the right answer."""
        return self._flags("answer_error")

    @functools.cached_property
    def unfinished(self) -> Flags:
        """Whether each chain reached `max_tokens`. It then counts as wrong, except in verdicts."""
        return self._flags("unfinished")

    @functools.cached_property
    def is_repeat(self) -> Flags:
        """Whether the same problem came earlier."""
        return self._flags("is_repeat")

    @property
    def steps_are_exact(self) -> bool:
        """False if the model does not report its greedy tokens, so that errors are overstated."""
        return all(row["is_exact"] for row in self._rows)

    @property
    def answers_are_exact(self) -> bool:
        """False if the model cannot generate, so that each wrong chain counts as a wrong answer."""
        return all(row["answer_error"] is not None for row in self._rows)

    @property
    def title(self) -> str:
        """The heading of its report."""
        return f"Chain of thought by {self.metadata.get('model', 'a model')}"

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

    def _as_bound(self, limit: Any, delta: float) -> Bound:
        method = "binomial with repeats" if self.is_repeat.any() else "exact binomial"
        return limit_as_bound(limit, delta, method)

    def _guarantee(self, column: str) -> Any:
        (row,) = self.tables["guarantees"]
        return row[column]

    def _step_rows(self) -> list[Row]:
        rows = {row["step"]: row for row in self.tables["steps"]}
        return [rows[k] for k in range(self.step_errors.shape[1])]

    @property
    def bound(self) -> Bound:
        """An upper bound on the chain's error, which also bounds the final answer's error."""
        return self._as_bound(float(self._guarantee("bound")), self.delta)

    @property
    def answer_bound(self) -> Bound:
        """A separate bound on the final answer's error, since a wrong chain may end correctly."""
        return self._as_bound(float(self._guarantee("answer_bound")), self.delta)

    @property
    def step_rates(self) -> Floats:
        """Each step's measured error, among the chains that have that step."""
        return np.array([errors.mean() for errors, _ in self._by_step()])

    @property
    def step_bounds(self) -> Bound:
        """A bound on each step's error, at δ/K each, so that all K hold simultaneously."""
        limits = [float(row["bound"]) for row in self._step_rows()]
        return self._as_bound(limits, self.delta / len(limits))

    @property
    def weakest_step(self) -> int | None:
        """The step, from 0, with the highest rate of errors; None if none was ever wrong."""
        return self._guarantee("weakest_step")

    @property
    def weakest_is_clear(self) -> bool:
        """Whether the weakest step is worse than every other step, with confidence 1 − δ."""
        return self._guarantee("weakest_is_clear")

    def _analyse(self) -> Tables:
        by_step, repeats = self._by_step(), self.is_repeat
        weakest = int(self.step_rates.argmax()) if self.error else None
        others = [k for k in range(len(by_step)) if k != weakest]
        # A false claim needs one of the other steps to beat the truly weakest.
        share = min(self.delta / max(len(others), 2), 0.25)
        guarantee = {
            "error": self.error,
            "bound": error_bound(self._is_wrong, repeats, self.delta).value,
            "answer_error": self.answer_errors.mean(),
            "answer_bound": error_bound(self.answer_errors, repeats, self.delta).value,
            "weakest_step": weakest,
            "weakest_is_clear": weakest is not None
            and all(self._is_worse(weakest, k, share) for k in others),
        }
        steps = [
            {"step": k, "problems": len(errors), "error": errors.mean()}
            | {"bound": error_bound(errors, own, self.delta / len(by_step)).value}
            for k, (errors, own) in enumerate(by_step)
        ]
        return {"guarantees": [guarantee], "steps": steps}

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
        doubt = "" if self.weakest_is_clear else " (not clearly the weakest)"
        return f"{self.weakest_step}{doubt}"

    def _sentences(self) -> list[str]:
        return [*summary(self), f"{weakest_sentence(self)}.", f"The guarantee is {SCOPE}"]

    def _sections(self) -> list[Finding]:
        return [steps_section({"": self})]

    def _paper_table(self) -> tuple[list[Row], str]:
        return self._step_rows(), " ".join(self.answers)

    def to_dict(self) -> dict[str, Any]:
        """Return the members as strict JSON."""
        names = (
            *("error", "bound", "answer_bound", "step_bounds", "weakest_step", "weakest_is_clear"),
            *("n_distinct", "step_errors", "answer_errors", "unfinished", "is_repeat", "n_steps"),
            *("steps_are_exact", "answers_are_exact", "delta", "sharp", "metadata", "example"),
        )
        return strict({name: getattr(self, name) for name in names})

    def __repr__(self) -> str:
        # Of the answers, the last two name the weakest step and the guarantee's scope.
        rows = [["step", "problems", "error", "bound"]]
        for row in self._step_rows():
            counts = str(row["step"]), str(row["problems"])
            rows.append([*counts, f"{row['error']:.3g}", rounded_up(row["bound"])])
        return "\n".join(
            [*map(printable, self.answers[:-2]), format_table(rows), weakest_sentence(self)]
        )


def steps_section(chains: Mapping[str, ChainGuarantee]) -> Finding:
    """Return how the report shows each chain's steps."""
    return Finding(
        table="steps",
        heading="Which step goes wrong?",
        note="Each step is tested after the correct earlier steps. It counts as wrong unless it "
        "matches the given step word for word or, at the end of the chain, gives the same "
        "answer. The bounds of one chain hold simultaneously.",
        draw=figure("plot_steps", chains),
    )


def weakest_sentence(chain: ChainGuarantee) -> str:
    """Return which step has the highest rate of errors, counting from 0."""
    return f"Weakest step: {chain._weakest()}"


def unfinished_sentence(chain: ChainGuarantee, what: str) -> list[str]:
    """Return how many answers reached `max_tokens`, if any did."""
    if not (count := int(chain.unfinished.sum())):
        return []
    return [
        f"{counted(count, what)} reached max_tokens before ending. An unfinished answer counts as "
        "wrong in the bounds, and a verdict must hold however it would have ended. To allow "
        "longer answers, raise max_tokens= (--max-tokens)."
    ]


def share_wrong(rate: float, *, is_exact: bool) -> str:
    """Return a measured rate as a percentage or, if it may overstate the errors, as a limit."""
    return f"{100 * rate:.3g}%" if is_exact else f"at most {percent_rounded_up(rate)}"


def summary(chain: ChainGuarantee) -> list[str]:
    """Return the findings in plain sentences."""
    whole = share_wrong(chain.error, is_exact=chain.steps_are_exact)
    final = share_wrong(
        chain.answer_errors.mean(), is_exact=chain.answers_are_exact and not chain.unfinished.any()
    )
    sentences = [
        f"The chain was wrong on {whole} of {counted(len(chain.step_errors), 'problem')}, and its "
        f"final answer was wrong on {final}.",
        f"With {confidence(chain.delta)} confidence its error is at most "
        f"{rounded_up(float(chain.bound), 4)}.",
    ]
    if chain.answer_errors.mean() < chain.error:
        top = rounded_up(float(chain.answer_bound), 4)
        sentences.append(f"With the same confidence, its final answer's error is at most {top}.")
    if chain.is_repeat.any():
        sentences.append(
            f"The data hold only {counted(chain.n_distinct, 'distinct problem')}. A repeated "
            "problem keeps its weight in the error, but does not make any bound tighter."
        )
    sentences += unfinished_sentence(chain, "chain")
    if not chain.steps_are_exact:
        sentences.append(
            "The model does not say what greedy decoding gives, so any text to which it gives a "
            "probability of one half or less is counted as wrong."
        )
    if not chain.answers_are_exact:
        sentences.append(
            "The model cannot generate, so every wrong chain is counted as a wrong final answer."
        )
    return sentences
