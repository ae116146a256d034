"""Checks claims, and reports on them."""

import contextlib
import dataclasses
import multiprocessing
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.progress import progress_bar
from iclbounds.core.table import format_table
from iclbounds.core.threads import worker_count
from iclbounds.verify import _search, _sides, _trial, catalogue
from iclbounds.verify.catalogue.standings import STANDINGS
from iclbounds.verify.claim import HELD, REFUTED, UNDECIDED, Claim, Result, SymbolicClaim, described

_CLAIMS_PER_WORKER = 8  # fewer do not pay for its start
_MEANING = (
    '"held" means no counterexample in that many examples. It is no proof. A standing is that of '
    "the\npaper's statement, and a claim that drops its condition can be refuted while it stands.\n"
    "A ratio is left side over right side: 1 is tight. For a probability, the left side is the "
    f"lower\nlimit of an exact binomial test at level {_trial.TEST_LEVEL:g}. Sides are compared by "
    f"relative error, in\n{_sides.DIGITS[0]} digits or more."
)


class Report(Mapping[str, Result]):
    """The result of `check`: each claim's `Result`, by name. Print it for a table.

    It is true if every verdict is the expected one, so ``assert verify.check(claim)`` is a test.
    Where it is false, each unexpected `Result` logs its example.
    """

    def __init__(self, results: list[Result], *, examples: int | None, seed: int) -> None:
        self._results = {result.name: result for result in results}
        self._settings = {"examples": examples, "seed": seed}

    def __getitem__(self, name: str) -> Result:
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __bool__(self) -> bool:
        unexpected = [result for result in self.values() if not result]
        return not unexpected

    @property
    def as_expected(self) -> bool:
        """Whether every verdict is the expected one."""
        return all(result.verdict == result.expected for result in self.values())

    def to_dict(self) -> dict[str, Any]:
        """Return the results, under "claims", as strict JSON."""
        results = [result.to_dict() for result in self.values()]
        return {"claims": results, **self._settings, "note": " ".join(_MEANING.split())}

    def __repr__(self) -> str:
        rows = [["claim", "source", "verdict", "examples", "ratio", "standing"]]
        details = []
        for each in self.values():
            verdict = each.verdict + ("" if each.verdict == each.expected else " (UNEXPECTED)")
            tried = "sympy" if each.ratio is None else str(each.examples)
            ratio = "" if each.ratio is None else f"{each.ratio:.3g}"
            rows.append([each.name, each.source, verdict, tried, ratio, each.standing or ""])
            if each.verdict != HELD or len(self) <= 5:
                details.append(described(each))
        if not any(each.standing for each in self.values()):
            rows = [row[:-1] for row in rows]
        tally = Counter(result.verdict for result in self.values())
        summary = f"{tally[HELD]} held and {tally[REFUTED]} refuted"
        if tally[UNDECIDED]:
            summary += f", with {tally[UNDECIDED]} undecided"
        summary += ", all as expected." if self.as_expected else ", NOT all as expected."
        return "\n\n".join([format_table(rows, indent=""), *details, f"{summary}\n{_MEANING}"])


def _with_standing(result: Result, claim: Claim | SymbolicClaim) -> Result:
    if claim.name not in STANDINGS or not any(claim is each for each in catalogue.claims()):
        return result
    standing, condition = STANDINGS[claim.name]
    return dataclasses.replace(result, standing=standing, condition=condition)


def _check(claim: Claim | SymbolicClaim, options: dict[str, Any]) -> Result:
    if isinstance(claim, SymbolicClaim):
        return _with_standing(_search.decide(claim), claim)
    return _with_standing(_search.search(claim, **options), claim)


def _check_listed(name: str, options: dict[str, Any]) -> Result:
    return _check(catalogue.claims(name)[0], options)


def check(
    *claims: Claim | SymbolicClaim | str,
    examples: int | None = None,
    seed: int = 0,
    witnesses: bool = True,
    workers: int | None = 1,
    progress: bool = False,
) -> Report:
    """Try to refute claims: those given, or the whole catalogue.

    The search climbs towards the largest ratio of left side to right, and Hypothesis shrinks a
    counterexample. For a true claim, that ratio estimates the factor by which its right side could
    shrink. Sides are compared by relative error at any magnitude, and a violation counts above
    1e-10. A claim is undecided if a side is lost to overflow, underflow or cancellation.

    Parameters
    ----------
    *claims : Claim or str
        Your own claims, or names or sources from the catalogue, as for `claims`.
    examples : int, optional
        The number of examples per claim; by default the claim's own `Claim.examples`. A claim that
        needs a simulation for each example gets a tenth as many.
    seed : int, default 0
    witnesses : bool, default True
        Also evaluate each claim's known examples.
    workers : int or None, default 1
        The number of processes for the catalogue's claims; None means one per core. The report does
        not depend on this number. With more than one process, a script must have the main guard
        ``if __name__ == "__main__"``.
    progress : bool, default False

    Returns
    -------
    Report

    Examples
    --------
    >>> from iclbounds import verify
    >>> report = verify.check("Lemma G.2", examples=50)
    >>> {name: result.verdict for name, result in report.items()}
    {'markov-diameter': 'refuted', 'markov-width': 'held', 'markov-ball': 'held'}
    """
    settings: dict[str, Any] = {
        "examples": None if examples is None else checks.count("examples", examples, 1),
        "seed": checks.count("seed", seed),
    }
    checks.flag("witnesses", witnesses)
    checks.flag("progress", progress)
    chosen: dict[str, Claim | SymbolicClaim] = {}
    for item in claims or catalogue.claims():
        for claim in [item] if isinstance(item, Claim | SymbolicClaim) else catalogue.claims(item):
            if chosen.setdefault(claim.name, claim) is not claim:
                raise InputError(f"two claims are named {claim.name!r}; each needs its own name")
    options = {**settings, "witnesses": witnesses}
    # A user's claim holds functions that may not pickle. The catalogue's travel by name.
    listed = [claim.name for claim in catalogue.claims() if chosen.get(claim.name) is claim]
    n_workers, results = min(worker_count(workers), len(listed) // _CLAIMS_PER_WORKER), []
    with contextlib.ExitStack() as held:
        folder = held.enter_context(_search.scratch_storage())
        bar = held.enter_context(progress_bar(len(chosen), "claim", progress))
        futures = {}
        if n_workers > 1:
            pool = ProcessPoolExecutor(
                n_workers, multiprocessing.get_context("spawn"), _search.start_worker, (folder,)
            )
            held.callback(pool.shutdown, cancel_futures=True)
            # The slow claims stand late in the catalogue, and must not be left for last.
            futures = {name: pool.submit(_check_listed, name, options) for name in listed[::-1]}
        for name, claim in reversed(chosen.items()) if futures else chosen.items():
            results.append(futures[name].result() if name in futures else _check(claim, options))
            bar.update()
    return Report(results[::-1] if futures else results, **settings)
