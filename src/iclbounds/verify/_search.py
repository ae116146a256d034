"""Searches for a counterexample to one claim, steering towards the tightest case."""

import contextlib
import numbers
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import hypothesis
import numpy as np
from hypothesis import configuration
from hypothesis import strategies as st
from mpmath import mp

from iclbounds.core.bound import Bound
from iclbounds.core.errors import InputError
from iclbounds.verify.claim import (
    HELD,
    REFUTED,
    Claim,
    ProbabilityClaim,
    Result,
    SymbolicClaim,
    as_data,
)

DIGITS = 100
TEST_LEVEL = 1e-9
_SHRINK_BUDGET = 150
_SIMULATION_COST = 10
# A Bound's log is good to 1e-12, and its arguments are rounded to float64 on the way in.
_RELATIVE_SLACK = 1e-10


class _Trial(NamedTuple):
    example: dict[str, Any]
    left: Any
    right: Any
    rechecked: bool

    @property
    def _floor(self) -> float:
        return 10.0 ** (-DIGITS / 2) if self.rechecked else 1e-12

    @property
    def ratio(self) -> Any:
        if self.right > self._floor:
            return self.left / self.right
        return mp.inf if self.violates else mp.zero

    @property
    def violates(self) -> bool:
        return bool(self.left > self.right + _RELATIVE_SLACK * abs(self.right) + self._floor)


def _precise(value: Any) -> Any:
    """Return `value` with each float as the mpmath number that equals it."""
    if isinstance(value, float):
        return mp.mpf(value)
    if isinstance(value, Mapping):
        return {key: _precise(item) for key, item in value.items()}
    if hasattr(value, "_make"):
        return value._make(map(_precise, value))
    return type(value)(map(_precise, value)) if isinstance(value, list | tuple) else value


def _number(claim: Claim, side: str, value: Any) -> Any:
    if isinstance(value, Bound) and not value.shape:
        return mp.exp(value.log)
    if not isinstance(value, numbers.Real) or value != value:
        raise InputError(f"the {side} side of {claim.name!r} must be one number, got {value!r}")
    if isinstance(value, numbers.Rational):
        return mp.mpf(int(value.numerator)) / int(value.denominator)
    return value if isinstance(value, mp.mpf) else mp.mpf(float(value))


def _least_probability(happened: Any) -> float:
    """Return the least probability that a one-sided exact binomial test does not reject."""
    from scipy.special import betaincinv

    count, trials = int(np.sum(happened)), np.size(happened)
    return float(betaincinv(count, trials - count + 1, TEST_LEVEL)) if count else 0.0


def _evaluate(claim: Claim, example: dict[str, Any]) -> _Trial:
    left = claim.left(**example)
    if isinstance(claim, ProbabilityClaim):
        left = _least_probability(left)
    right = claim.right(**example)
    return _Trial(example, _number(claim, "left", left), _number(claim, "right", right), False)


def _recheck(claim: Claim, trial: _Trial) -> _Trial:
    if isinstance(claim, ProbabilityClaim):  # its counts are exact already
        return trial
    with mp.workdps(DIGITS):
        example = _precise(trial.example)
        try:
            left, right = claim.left(**example), claim.right(**example)
        except (TypeError, AttributeError):  # NumPy's functions refuse mpmath's numbers
            return trial
        exact = not isinstance(left, float | np.floating)
        sides = _number(claim, "left", left), _number(claim, "right", right)
        return _Trial(trial.example, *sides, exact)


class _CounterexampleError(Exception):
    pass


class _Search:
    def __init__(self, claim: Claim) -> None:
        self.claim = claim
        self.count = self.shrinks = 0
        self.best: _Trial | None = None
        self._refuting: dict[str, _Trial] = {}

    def _trial(self, example: dict[str, Any]) -> _Trial:
        trial = _evaluate(self.claim, example)
        if trial.left > trial.right or self.best is None or trial.ratio > self.best.ratio:
            return _recheck(self.claim, trial)
        return trial

    def offer(self, example: dict[str, Any]) -> _Trial:
        """Evaluate one example before any counterexample is known."""
        trial = self._trial(example)
        self.count += 1
        if self.best is None or trial.ratio > self.best.ratio or trial.violates:
            self.best = trial
        return trial

    def probe(self, example: dict[str, Any]) -> None:
        """Serve as Hypothesis's test. It replays the simplest failure last."""
        if not isinstance(example, Mapping):
            raise InputError(f"the premises of {self.claim.name!r} must draw dicts of keywords")
        key = repr(as_data(example))
        if not self._refuting:
            trial = self.offer(example)
            hypothesis.target(float(max(-1e6, min(trial.ratio, 1e6))))
        elif key in self._refuting:
            trial = self._refuting[key]
        elif self.shrinks < _SHRINK_BUDGET:
            self.shrinks += 1
            trial = self._trial(example)
        else:
            return
        if trial.violates:
            self.best = self._refuting[key] = trial
            raise _CounterexampleError


@contextlib.contextmanager
def scratch_storage() -> Iterator[None]:
    """Send the files that Hypothesis keeps to a folder that is removed afterwards."""
    earlier = vars(configuration).get("__hypothesis_home_directory")
    with tempfile.TemporaryDirectory() as folder:
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(earlier)


def search(claim: Claim, *, examples: int, seed: int, witnesses: bool) -> Result:
    """Return the shrunk counterexample, or the tightest example if there is none."""
    state, simulated = _Search(claim), isinstance(claim, ProbabilityClaim)
    premises = claim.premises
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

    @hypothesis.seed(seed)
    @settings
    @hypothesis.given(
        st.fixed_dictionaries(dict(premises)) if isinstance(premises, Mapping) else premises
    )
    def test(example: dict[str, Any]) -> None:
        state.probe(example)

    try:
        with contextlib.suppress(_CounterexampleError):
            test()
    except hypothesis.errors.Unsatisfiable:
        raise InputError(f"no example meets the premises of {claim.name!r}") from None
    for example in claim.witnesses if witnesses else ():
        if state.best is None or not state.best.violates:
            state.offer(dict(example))
    best = state.best
    assert best is not None  # Hypothesis raises Unsatisfiable otherwise
    return Result(
        *_described(claim),
        verdict=REFUTED if best.violates else HELD,
        method="binomial test" if simulated else "search",
        examples=state.count,
        ratio=float(best.ratio),
        left=float(best.left),
        right=float(best.right),
        witness=best.example,
        rechecked=best.rechecked,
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
            if difference.is_zero is not False:
                raise RuntimeError(f"sympy cannot decide whether {difference} is 0")
            verdict, shown = REFUTED, (left, right)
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
