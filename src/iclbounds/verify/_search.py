"""Searches for a counterexample to one claim, steering towards the tightest case."""

import contextlib
import gc
import signal
import sys
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

import hypothesis
from hypothesis import configuration
from hypothesis import strategies as st
from mpmath import mp

from iclbounds.core.errors import InputError
from iclbounds.verify._sides import Side
from iclbounds.verify._trial import Trial, run_trial
from iclbounds.verify.claim import (
    HELD,
    REFUTED,
    UNDECIDED,
    Claim,
    ProbabilityClaim,
    Result,
    SymbolicClaim,
)

_SHRINK_BUDGET = 150
_SIMULATION_COST = 10


def _score(ratio: Any) -> float:
    """Return a float that rises with the ratio, however small that is."""
    limit = 1e6
    if ratio > 0:
        return float(max(-limit, min(mp.log(ratio), limit)))
    return float(max(ratio, -limit) - limit)


def _shown(side: Side) -> float | str:
    if side.overflowed:
        return "overflow"
    value = side.value
    is_float = sys.float_info.min <= abs(value) <= sys.float_info.max
    return float(value) if is_float or not value or mp.isinf(value) else mp.nstr(value, 15)


class _CounterexampleError(Exception):
    pass


class _ShrunkEnough(BaseException):
    """Ends a search. Hypothesis would take an `Exception` for one more failure to shrink."""


class _Search:
    def __init__(self, claim: Claim) -> None:
        self.claim = claim
        self.count = self.shrinks = 0
        self.best: Trial | None = None
        self._undecided: Trial | None = None
        self._is_all_blank = True

    @property
    def is_refuted(self) -> bool:
        """Whether a counterexample is known."""
        return self.best is not None and self.best.violates

    def offer(self, example: dict[str, Any]) -> Trial:
        """Evaluate one example before any counterexample is known."""
        trial = run_trial(self.claim, example)
        self.count += 1
        self._is_all_blank &= trial.is_blank
        if self._undecided is None and trial.is_undecided:
            self._undecided = trial
        if self.best is None or trial.ratio > self.best.ratio or trial.violates:
            self.best = trial
        return trial

    def outcome(self) -> tuple[str, Trial]:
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
            raise _ShrunkEnough

    def probe(self, example: dict[str, Any]) -> None:
        """Serve as Hypothesis's test. It replays the simplest failure last."""
        if not isinstance(example, Mapping):
            raise InputError(f"the premises of {self.claim.name!r} must draw dicts of keywords")
        if not self.is_refuted:
            trial = self.offer(example)
            hypothesis.target(_score(trial.ratio))
        else:
            trial = run_trial(self.claim, example)
        if trial.violates:
            self.best = trial
            raise _CounterexampleError


@contextlib.contextmanager
def scratch_storage() -> Iterator[str]:
    """Send the files that Hypothesis keeps to a folder that is removed afterwards."""
    earlier = vars(configuration).get("__hypothesis_home_directory")
    with tempfile.TemporaryDirectory() as folder:
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield folder
        finally:
            configuration.set_hypothesis_home_dir(earlier)


def start_worker(folder: str) -> None:
    """Share the parent's scratch folder, and leave an interrupt to the parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(100_000)  # most objects here come from imports, and never die
    configuration.set_hypothesis_home_dir(folder)


def search(claim: Claim, *, examples: int, seed: int, witnesses: bool) -> Result:
    """Return the shrunk counterexample, or the tightest example if there is none."""
    state, simulated = _Search(claim), isinstance(claim, ProbabilityClaim)
    premises = claim.premises
    cases = st.fixed_dictionaries(dict(premises)) if isinstance(premises, Mapping) else premises
    settings = hypothesis.settings(
        max_examples=-(-examples // _SIMULATION_COST) if simulated else examples,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.target, hypothesis.Phase.shrink],
        database=None,
        deadline=None,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )

    @st.composite
    def counted(draw: st.DrawFn) -> Any:
        try:
            return draw(cases)
        finally:  # to stop before the draw would look to Hypothesis like a flaky strategy
            state.count_draw()

    @hypothesis.seed(seed)
    @settings
    @hypothesis.given(counted())
    def test(example: dict[str, Any]) -> None:
        state.probe(example)

    try:
        with contextlib.suppress(_CounterexampleError, _ShrunkEnough):
            test()
    except hypothesis.errors.Unsatisfiable:
        raise InputError(f"no example meets the premises of {claim.name!r}") from None
    for example in claim.witnesses if witnesses else ():
        if not state.is_refuted:
            state.offer(dict(example))
    verdict, best = state.outcome()
    return Result(
        *_described(claim),
        verdict=verdict,
        method="binomial test" if simulated else "search",
        examples=state.count,
        ratio=float(best.ratio),
        left=_shown(best.left),
        right=_shown(best.right),
        witness=best.example,
        rechecked=best.left.is_precise,
    )


def _described(claim: Claim | SymbolicClaim) -> tuple[str, str, str, str]:
    return claim.name, claim.source, claim.statement, claim.expected


def decide(claim: SymbolicClaim) -> Result:
    """Compare each pair of sides. Only a difference that is surely not 0 refutes."""
    import sympy

    pairs = claim.sides()
    verdict, shown = HELD, pairs[-1]
    for left, right in pairs:
        if left != right and (difference := sympy.simplify(left - right)) != 0:
            verdict, shown = REFUTED if difference.is_zero is False else UNDECIDED, (left, right)
            if verdict == REFUTED:
                break
    return Result(
        *_described(claim),
        verdict,
        "sympy",
        len(pairs),
        None,
        str(shown[0]),
        str(shown[1]),
        None,
        True,
    )
