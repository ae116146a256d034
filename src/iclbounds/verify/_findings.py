"""What a search has found so far, and the run of Hypothesis that shrinks a counterexample."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import hypothesis
from hypothesis import strategies as st

from iclbounds.core.errors import InputError
from iclbounds.verify._trial import EvaluatedExample, run_trial
from iclbounds.verify.claim import (
    HELD,
    REFUTED,
    UNDECIDED,
    Claim,
)

_SHRINK_BUDGET = 200


class _CounterexampleError(Exception):
    pass


class Enough(BaseException):
    """Ends a search. Hypothesis would take an `Exception` for one more failure to shrink."""


class Findings:
    """The examples that were evaluated in full."""

    def __init__(self, claim: Claim) -> None:
        self.claim = claim
        self.count = self.shrinks = 0
        self.best: EvaluatedExample | None = None
        self._undecided: EvaluatedExample | None = None
        self._is_all_blank = True

    @property
    def is_refuted(self) -> bool:
        """Whether a counterexample is known."""
        return self.best is not None and self.best.violates

    def offer(self, example: dict[str, Any]) -> EvaluatedExample:
        """Evaluate one example before any counterexample is known."""
        trial = run_trial(self.claim, example)
        self.count += 1
        self._is_all_blank &= trial.is_blank
        if self._undecided is None and trial.is_undecided:
            self._undecided = trial
        if self.best is None or trial.score > self.best.score or trial.violates:
            self.best = trial
        return trial

    def outcome(self) -> tuple[str, EvaluatedExample]:
        """Return the verdict, and the example that shows it."""
        assert self.best is not None  # Hypothesis raises Unsatisfiable otherwise
        if self.best.violates:
            return REFUTED, self.best
        if self._undecided is not None or self._is_all_blank:
            return UNDECIDED, self._undecided or self.best
        return HELD, self.best

    def count_draw(self) -> None:
        """Count each attempt to shrink, since most never get as far as an example."""
        self.shrinks += self.is_refuted
        if self.shrinks > _SHRINK_BUDGET:
            raise Enough

    def _still_fails(self, example: dict[str, Any]) -> bool:
        """Try a simpler example. Hypothesis replays the simplest failure last."""
        if (trial := run_trial(self.claim, example)).violates:
            self.best = trial
        return trial.violates

    def run(self, test: Callable[[dict[str, Any]], None], seed: int, **options: Any) -> None:
        """Let Hypothesis call `test` until there is a counterexample, and then shrink that."""
        premises = self.claim.premises
        cases = st.fixed_dictionaries(dict(premises)) if isinstance(premises, Mapping) else premises

        @hypothesis.seed(seed)
        @hypothesis.settings(
            phases=[hypothesis.Phase.generate, hypothesis.Phase.target, hypothesis.Phase.shrink],
            database=None,
            deadline=None,
            derandomize=False,
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
            **options,
        )
        @hypothesis.given(_counted(cases, self.count_draw))
        def each(example: dict[str, Any]) -> None:
            if not isinstance(example, Mapping):
                raise InputError(
                    f"the premises of {self.claim.name!r} must draw dicts of keyword arguments"
                )
            if not (is_shrinking := self.is_refuted):
                test(example)
            if self._still_fails(example) if is_shrinking else self.is_refuted:
                raise _CounterexampleError

        with contextlib.suppress(_CounterexampleError, Enough):
            each()


@st.composite
def _counted(draw: st.DrawFn, cases: st.SearchStrategy[Any], count: Callable[[], None]) -> Any:
    try:
        return draw(cases)
    finally:  # to stop before the draw would look to Hypothesis like a flaky strategy
        count()
