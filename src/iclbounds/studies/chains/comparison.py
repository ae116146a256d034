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
    steps_section,
    summary,
    unfinished_sentence,
    weakest_sentence,
)
from iclbounds.studies.result import Finding, Result, Tables
from iclbounds.studies.rows import Row

_VERDICTS = {
    "better": "is better than",
    "worse": "is worse than",
    "cannot tell": "is not significantly different from",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class ChainComparison(Result):
    """The `Result` of `compare_chains`. Print it for a table."""

    _KIND, _MAIN_TABLE = "chains", "comparisons"

    def _guarantee(self, name: str | None, tables: Tables | None = None) -> ChainGuarantee:
        """Return a chain's guarantee, or for None the direct answer's, from any given tables."""
        problems = {"problems": _of_chain(self.measurements["problems"], name)}
        return ChainGuarantee(
            settings=self.settings,
            metadata=self.metadata,
            measurements=problems,
            delta=self.delta if name is None else self.delta / len(self.settings["chains"]),
            sharp=self.sharp,
            example=self.example if name == self.settings["chains"][0] else None,
            warnings=self.warnings,
            _analysis=tables and {"tables": {**tables, **problems}},
        )

    def _tabulated(self, name: str | None) -> ChainGuarantee:
        def own(table: str) -> list[Row]:
            rows = _of_chain(self.tables[table], name)
            return [{key: row[key] for key in row if key != "chain"} for row in rows]

        steps = self.tables["direct_steps"] if name is None else own("steps")
        return self._guarantee(name, {"guarantees": own("guarantees"), "steps": steps})

    @functools.cached_property
    def chains(self) -> dict[str, ChainGuarantee]:
        """Each of the k decompositions, at δ/k, so that the winner's guarantee holds too."""
        return {name: self._tabulated(name) for name in self.settings["chains"]}

    @functools.cached_property
    def direct(self) -> ChainGuarantee:
        """The direct answer, as a chain of one step."""
        return self._tabulated(None)

    @functools.cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """Simultaneous intervals for each chain's final-answer error minus the direct one."""
        rows = {row["chain"]: row for row in self.tables["comparisons"]}
        return {name: (float(rows[name]["low"]), float(rows[name]["high"])) for name in self.chains}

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

    def _analyse(self) -> Tables:
        direct = self._guarantee(None)
        chains = {name: self._guarantee(name) for name in self.settings["chains"]}

        def joined(table: str, *first: tuple[None, ChainGuarantee]) -> list[Row]:
            named = [*first, *chains.items()]
            return [{"chain": name, **row} for name, each in named for row in each.tables[table]]

        return {
            "comparisons": _against_direct(chains, direct),
            "steps": joined("steps"),
            "guarantees": joined("guarantees", (None, direct)),
            "direct_steps": direct.tables["steps"],
        }

    def _sentences(self) -> Iterator[str]:
        direct_wrong = float(self.direct.answer_errors.mean())
        direct = share_wrong(direct_wrong, is_exact=not self.direct.unfinished.any())
        for name, chain in self.chains.items():
            verdict = _VERDICTS[self.verdicts[name]]
            yield (
                f"“{name}” {verdict} the direct answer, which was wrong on {direct} of the "
                "problems."
            )
            yield " ".join([*summary(chain), f"{weakest_sentence(chain)}."])
        yield from unfinished_sentence(self.direct, "direct answer")
        yield (
            f"All verdicts hold simultaneously with {confidence(self.delta)} confidence, and so "
            f"do the chains' guarantees. They are {SCOPE}"
        )

    def _sections(self) -> Iterator[Finding]:
        yield Finding(
            table="comparisons",
            heading="Does the chain beat the direct answer?",
            note="The error rate of the chain's final answer minus that of the direct answer, on "
            "the same problems, with a lower and an upper bound on the difference.",
        )
        yield steps_section(self.chains)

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


def _against_direct(chains: Mapping[str, ChainGuarantee], direct: ChainGuarantee) -> Iterator[Row]:
    """Yield an interval for each chain's final error minus the direct one; all hold together."""
    for name, chain in chains.items():
        limits = chain.is_repeat | direct.is_repeat, chain.delta, chain.sharp
        # An unfinished answer may be right or wrong, so each end takes it as suits that end.
        own, other = (each.answer_errors & ~each.unfinished for each in (chain, direct))
        low, _ = difference_range(own, direct.answer_errors, *limits)
        _, high = difference_range(chain.answer_errors, other, *limits)
        yield (
            {"chain": name, "answer_wrong": chain.answer_errors.mean()}
            | {"direct_wrong": direct.answer_errors.mean(), "low": low, "high": high}
            | {"verdict": paired_verdict(low, high)}
        )
