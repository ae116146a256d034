"""Searches for a counterexample to one claim, steering towards the tightest case."""

import contextlib
import gc
import signal
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import hypothesis
from hypothesis import configuration
from mpmath import mp

from iclbounds.core.errors import InputError
from iclbounds.verify._findings import Findings
from iclbounds.verify._optimiser import Optimiser
from iclbounds.verify._sides import Side
from iclbounds.verify.claim import (
    HELD,
    REFUTED,
    UNDECIDED,
    Claim,
    ProbabilityClaim,
    Result,
    SymbolicClaim,
)

_SIMULATION_COST = 10
#: So many examples are Hypothesis's own, and each is evaluated in full. The optimiser has the rest.
_FIRST_EXAMPLES = 100


def _shown(side: Side) -> float | str:
    if side.overflowed:
        return "overflow"
    value = side.value
    is_float = sys.float_info.min <= abs(value) <= sys.float_info.max
    return float(value) if is_float or not value or mp.isinf(value) else mp.nstr(value, 15)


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


def search(claim: Claim, *, examples: int | None, seed: int, witnesses: bool) -> Result:
    """Return the shrunk counterexample, or the tightest example if there is none."""
    state, simulated = Findings(claim), isinstance(claim, ProbabilityClaim)
    budget = claim.examples if examples is None else examples
    budget = -(-budget // _SIMULATION_COST) if simulated else budget

    def steer(example: dict[str, Any]) -> None:
        hypothesis.target(max(-sys.float_info.max, state.offer(example).score))

    try:
        state.run(steer, seed, max_examples=min(budget, _FIRST_EXAMPLES))
    except hypothesis.errors.Unsatisfiable:
        raise InputError(f"no example meets the premises of {claim.name!r}") from None
    if not state.is_refuted and budget > _FIRST_EXAMPLES:
        Optimiser(state, budget - _FIRST_EXAMPLES, seed).run()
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
