"""A guarantee on a chain of thought, and a comparison of several."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from iclbounds.confidence.intervals import paired_verdict
from iclbounds.core import checks
from iclbounds.core.bound import Bound
from iclbounds.core.checks import Floats, Ints
from iclbounds.core.printing import confidence, counted, rounded_down, rounded_up
from iclbounds.core.strict_json import strict
from iclbounds.core.table import format_table
from iclbounds.studies.chains.repeats import Flags, difference_range, error_bound
from iclbounds.studies.curves import as_stored
from iclbounds.studies.result import Finding, Result
from iclbounds.studies.rows import Row

_VERDICTS = {
    "better": "is better than",
    "worse": "is worse than",
    "cannot tell": "cannot be told from",
}
_SCOPE = "for greedy decoding, on problems drawn independently as these were."


@dataclass(frozen=True, kw_only=True, repr=False)
class ChainGuarantee(Result):
    """The `Result` of `chain_guarantee`. Print it for a summary.

    Its table "problems" holds what the model wrote for each. Each bound is the larger of those
    with repeated problems counted once and counted each time.
    """

    _KIND = "chain"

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
        """Whether each still ran on when its room ended. It counts as wrong, and in no verdict."""
        return self._flags("unfinished")

    @functools.cached_property
    def is_repeat(self) -> Flags:
        """Whether the same problem came earlier."""
        return self._flags("is_repeat")

    @property
    def steps_are_exact(self) -> bool:
        """False if the model does not say what greedy decoding gives, which overstates errors."""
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

    @functools.cached_property
    def bound(self) -> Bound:
        """The guarantee on that error, which bounds the final answer's too."""
        return error_bound(self._is_wrong, self.is_repeat, self.delta)

    @functools.cached_property
    def answer_bound(self) -> Bound:
        """A guarantee of its own on the final answer's error, since a wrong chain may end well."""
        return error_bound(self.answer_errors, self.is_repeat, self.delta)

    @property
    def step_rates(self) -> Floats:
        """Each step's measured error, among the chains that have that step."""
        return np.array([errors.mean() for errors, _ in self._by_step()])

    @functools.cached_property
    def step_bounds(self) -> Bound:
        """A bound on each of those errors, at δ/K each, so that all hold together."""
        share = self.delta / self.step_errors.shape[1]
        bounds = [error_bound(*step, share) for step in self._by_step()]
        logs = np.array([bound.log for bound in bounds])
        return replace(bounds[0], log=logs, _log_terms={"mean": logs})

    @functools.cached_property
    def weakest_step(self) -> int | None:
        """The step, from 0, with the highest rate of errors; None if none was ever wrong."""
        return int(self.step_rates.argmax()) if self.error else None

    @functools.cached_property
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

    def _guarantee_row(self) -> Row:
        return {
            "error": self.error,
            "bound": self.bound.value,
            "answer_error": self.answer_errors.mean(),
            "answer_bound": self.answer_bound.value,
            "weakest_step": self.weakest_step,
            "weakest_is_clear": self.weakest_is_clear,
        }

    def _findings(self) -> Iterator[Finding]:
        yield from map(Finding, [*summary(self), f"{weakest_sentence(self)}."])
        yield Finding(table="guarantees", rows=[self._guarantee_row()])
        yield _steps_finding({"": self})
        yield Finding(f"The guarantee is {_SCOPE}")

    def _keep_bounds(self) -> None:
        self._keep_rows(self.tables["guarantees"], self.tables["steps"])

    def _keep_rows(self, guarantees: list[Row], steps: list[Row]) -> None:
        (row,), by_step = guarantees, {each["step"]: each["bound"] for each in steps}
        vars(self).update(
            {name: as_stored(getattr(self, name), row[name]) for name in ("bound", "answer_bound")},
            step_bounds=as_stored(
                self.step_bounds, [by_step[k] for k in range(self.n_steps.max())]
            ),
            weakest_step=row["weakest_step"],
            weakest_is_clear=row["weakest_is_clear"],
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the members as strict JSON."""
        names = (
            *("error", "bound", "answer_bound", "step_bounds", "weakest_step", "weakest_is_clear"),
            *("n_distinct", "step_errors", "answer_errors", "unfinished", "is_repeat", "n_steps"),
            *("steps_are_exact", "answers_are_exact", "delta", "sharp", "metadata", "example"),
        )
        return strict({name: getattr(self, name) for name in names})

    def __repr__(self) -> str:
        rows = [["step", "problems", "error", "bound"]]
        for row in step_rows(self):
            counts = str(row["step"]), str(row["problems"])
            rows.append([*counts, f"{row['error']:.3g}", rounded_up(row["bound"])])
        return "\n".join([*summary(self), format_table(rows), weakest_sentence(self)])


@dataclass(frozen=True, kw_only=True, repr=False)
class ChainComparison(Result):
    """The `Result` of `compare_chains`. Print it for a table."""

    _KIND = "chains"

    def _guarantee(self, name: str | None, delta: float) -> ChainGuarantee:
        return ChainGuarantee(
            settings=self.settings,
            metadata=self.metadata,
            measurements={"problems": _of_chain(self.measurements["problems"], name)},
            delta=delta,
            sharp=self.sharp,
            example=self.example if name == self.settings["chains"][0] else None,
            warnings=self.warnings,
        )

    @functools.cached_property
    def chains(self) -> dict[str, ChainGuarantee]:
        """Each of the k decompositions, at δ/k, so that the winner's guarantee holds too."""
        names = self.settings["chains"]
        return {name: self._guarantee(name, self.delta / len(names)) for name in names}

    @functools.cached_property
    def direct(self) -> ChainGuarantee:
        """The direct answer, as a chain of one step."""
        return self._guarantee(None, self.delta)

    @functools.cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """Each decomposition's final error minus the direct answer's. All hold together."""
        return _against_direct(self.chains, self.direct, sharp=self.sharp)

    @property
    def title(self) -> str:
        """The heading of its report."""
        return self.direct.title

    @property
    def verdicts(self) -> dict[str, str]:
        """For each decomposition: "better" than the direct answer, "worse" or "cannot tell"."""
        return {name: paired_verdict(*interval) for name, interval in self.intervals.items()}

    def to_dict(self) -> dict[str, Any]:
        """Return the members as strict JSON."""
        names = ("verdicts", "chains", "direct", "intervals")
        return strict({name: getattr(self, name) for name in names})

    def _findings(self) -> Iterator[Finding]:
        direct_wrong = float(self.direct.answer_errors.mean())
        direct = f"{'at most ' * bool(self.direct.unfinished.any())}{100 * direct_wrong:.3g}%"
        rows = []
        for name, chain in self.chains.items():
            verdict, (low, high) = self.verdicts[name], self.intervals[name]
            yield Finding(
                f"“{name}” {_VERDICTS[verdict]} the direct answer, which was wrong on {direct}."
            )
            yield Finding(" ".join([*summary(chain), f"{weakest_sentence(chain)}."]))
            errors = {"answer_wrong": chain.answer_errors.mean(), "direct_wrong": direct_wrong}
            rows.append({"chain": name, **errors, "low": low, "high": high, "verdict": verdict})
        yield from map(Finding, unfinished_sentence(self.direct, "direct answer"))
        yield Finding(
            table="comparisons",
            rows=rows,
            heading="Does the chain beat the direct answer?",
            note="The chain's final error minus the direct answer's, problem by problem, from low "
            "to high.",
        )
        yield _steps_finding(self.chains)
        each = [(None, self.direct), *self.chains.items()]
        yield Finding(
            table="guarantees", rows=[{"chain": n, **c._guarantee_row()} for n, c in each]
        )
        yield Finding(table="direct_steps", rows=step_rows(self.direct))
        yield Finding(
            f"All verdicts hold together with {confidence(self.delta)} confidence, and so do the "
            f"chains' guarantees. They are {_SCOPE}"
        )

    def _keep_bounds(self) -> None:
        guarantees, steps = self.tables["guarantees"], self.tables["steps"]
        self.direct._keep_rows(_of_chain(guarantees, None), self.tables["direct_steps"])
        for name, chain in self.chains.items():
            chain._keep_rows(_of_chain(guarantees, name), _of_chain(steps, name))
        stored = {row["chain"]: (row["low"], row["high"]) for row in self.tables["comparisons"]}
        vars(self)["intervals"] = {name: stored[name] for name in self.chains}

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


def _of_chain(rows: list[Row], name: str | None) -> list[Row]:
    return [row for row in rows if row.get("chain", "") == name]


def _steps_finding(chains: Mapping[str, ChainGuarantee]) -> Finding:
    def draw(_: list[Row]) -> Any:
        from iclbounds.plot.steps import plot_steps

        return plot_steps(chains)

    return Finding(
        table="steps",
        rows=[
            {"chain": name, **row} if name else row
            for name, chain in chains.items()
            for row in step_rows(chain)
        ],
        heading="Which step goes wrong?",
        note="Each step follows the correct earlier ones. A step is wrong unless it has the very "
        "words of the given one or, at the end, the same answer. One chain's bounds hold together.",
        draw=draw,
    )


def _against_direct(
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
