"""Several chains of thought beside the direct answer."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from iclbounds.confidence.intervals import paired_verdict
from iclbounds.confidence.repeats import difference_range
from iclbounds.core.printing import confidence, rounded_down, rounded_up
from iclbounds.core.strict_json import strict
from iclbounds.core.table import format_table
from iclbounds.studies.chains.guarantee import (
    SCOPE,
    ChainGuarantee,
    share_wrong,
    step_rows,
    steps_finding,
    summary,
    unfinished_sentence,
    weakest_sentence,
)
from iclbounds.studies.result import Finding, Result
from iclbounds.studies.rows import Row

_VERDICTS = {
    "better": "is better than",
    "worse": "is worse than",
    "cannot tell": "cannot be told from",
}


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
        direct = share_wrong(direct_wrong, is_exact=not self.direct.unfinished.any())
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
        yield steps_finding(self.chains)
        each = [(None, self.direct), *self.chains.items()]
        yield Finding(
            table="guarantees", rows=[{"chain": n, **c._guarantee_row()} for n, c in each]
        )
        yield Finding(table="direct_steps", rows=step_rows(self.direct))
        yield Finding(
            f"All verdicts hold together with {confidence(self.delta)} confidence, and so do the "
            f"chains' guarantees. They are {SCOPE}"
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
