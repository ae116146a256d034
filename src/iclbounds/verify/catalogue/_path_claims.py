"""Claims about a loss along a path: Theorem 2.3, and the forms that drop its additive term."""

import math
from collections.abc import Callable
from typing import Any

from hypothesis import strategies as st
from mpmath import mp

from iclbounds.core.bound import Bound
from iclbounds.paths.theorem import generalization_bound, informal_bound, lipschitz_bound
from iclbounds.verify._objects import LipschitzFunction
from iclbounds.verify._ranges import whole_numbers
from iclbounds.verify.catalogue._approximation import measure
from iclbounds.verify.claim import REFUTED, Claim
from iclbounds.verify.strategies import interval_unions, lipschitz_functions, numbers

#: Stands for the constant in O(·). The counterexamples have s = 0, where no constant helps.
LARGE_CONSTANT = 1e6
RAMP = LipschitzFunction((0.0, 0.5, 1.0), (0.0, 0.0, 0.5))
# A loss that is 0 as far as pretraining covers is the tight case, and too rare among all.
_RAMPS = numbers(0.5, 1 - 1e-16).map(lambda t: LipschitzFunction((0.0, t, 1.0), (0.0, 0.0, 1 - t)))
PATH = {"f": lipschitz_functions() | _RAMPS, "e": numbers(1e-100, 1)}

_DEGREE = {"n": whole_numbers(1, 16) | whole_numbers(1, 10**6)}


def _constants(f: LipschitzFunction, covered: Any) -> dict[str, Any]:
    return {
        "lipschitz": f.lipschitz,
        "coverage": measure(covered),
        "pretrain_loss": f.maximum(covered),
    }


def informal(f: LipschitzFunction, e: Any, shift: Any = math.e) -> Bound:
    """Return C·κ^(L²)·s for the covered set [0, c]. The premise `e` is the coverage c."""
    s = f.maximum([(0, e)])
    return informal_bound(
        lipschitz=f.lipschitz, shift=shift, pretrain_loss=s, constant=LARGE_CONSTANT
    )


def _at_the_end(f: LipschitzFunction, **_: Any) -> Any:
    return f(1)


def _false(name: str, source: str, form: str, right: Callable[..., Bound]) -> Claim:
    return Claim(
        name,
        source=source,
        statement=f"f(1) ≤ {form} with s = max f on [0, c], even for C = 10⁶",
        premises=PATH,
        left=_at_the_end,
        right=right,
        expected=REFUTED,
        witnesses=[{"f": RAMP, "e": 0.5}],
    )


CLAIMS = [
    Claim(
        "path-bound",
        source="Theorem C.5, Eq. 42",
        statement="max f ≤ Aⁿ·s + (1 + Aⁿ)·l/(2√n), as in Eq. 52, for any covered set",
        premises={"f": lipschitz_functions(), "covered": interval_unions(), **_DEGREE},
        left=lambda f, covered, n: f.maximum(),
        right=lambda f, covered, n: generalization_bound(**_constants(f, covered), degree=n),
    ),
    Claim(
        "path-bound-chosen-degree",
        source="Theorem C.5, Eq. 43",
        statement="f(1) ≤ Aⁿ·s + (1 + Aⁿ)/2 at n = max(1, ⌈l²⌉)",
        premises={"f": lipschitz_functions(), "covered": interval_unions()},
        left=_at_the_end,
        right=lambda f, covered: generalization_bound(**_constants(f, covered)),
    ),
    Claim(
        "path-bound-sharp",
        source="Theorem C.5, sharp route",
        statement="f(1) ≤ T_n(2/c − 1)·(s + l·max of M_n on [0, c])",
        premises={**PATH, **_DEGREE},
        left=_at_the_end,
        right=lambda f, e, n: generalization_bound(**_constants(f, [(0, e)]), degree=n, sharp=True),
    ),
    Claim(
        "lipschitz",
        source="Lipschitz bound",
        statement="f(1) ≤ s + l·(1 − c); tried where f is not constant",
        premises={**PATH, "f": lipschitz_functions().filter(lambda f: f.lipschitz)},
        left=_at_the_end,
        right=lambda f, e: lipschitz_bound(**_constants(f, [(0, e)])),
        witnesses=[{"f": RAMP, "e": 0.5}],
    ),
    _false("informal", "Theorem 2.3, Eq. 4", "C·(4/c)^(L²)·s", lambda f, e: informal(f, e, 4 / e)),
    Claim(
        "proof-sketch",
        source="Proof sketch, Eq. 10",
        statement="max f ≤ Aⁿ·s + C·l/√n at every n, even for C = 10⁶",
        premises={**PATH, "n": st.integers(0, 100).map(lambda k: 4**k)},
        left=lambda f, e, n: f.maximum(),
        right=lambda f, e, n: (
            mp.power(4 / e, n) * f.maximum([(0, e)]) + LARGE_CONSTANT * f.lipschitz / mp.sqrt(n)
        ),
        expected=REFUTED,
        witnesses=[{"f": RAMP, "e": 0.5, "n": 4**22}],
    ),
    _false("step-bound", "Lemma E.4, Eq. 75, without its premise", "C·exp(L²)·s", informal),
]
