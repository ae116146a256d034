"""Claims about polynomials: Remez, Bernstein, Chebyshev and Markov."""

import itertools
import math
from typing import Any

from hypothesis import strategies as st
from mpmath import mp

from iclbounds.approx.error import bernstein_error
from iclbounds.approx.factors import chebyshev_factor, markov_factor, remez_factor
from iclbounds.verify._objects import Intervals, LipschitzFunction, Polynomial
from iclbounds.verify._ranges import TINY, sequences, whole_numbers
from iclbounds.verify.claim import REFUTED, Claim
from iclbounds.verify.strategies import interval_unions, lipschitz_functions, numbers, polynomials

_POLYNOMIALS = polynomials(max_degree=8)
_LENGTH = numbers(0.25, 4) | numbers(1e-100, 1e100)


def measure(intervals: Intervals) -> Any:
    """Return the total length."""
    return sum(end - start for start, end in intervals)


def _on_hull(p: Polynomial, covered: Intervals, where: Intervals) -> Any:
    """Return max |p| on `where`, with [−1, 1] laid over the span of `covered`."""
    low, high = covered[0][0], covered[-1][1]

    def place(t: Any) -> Any:
        return (2 * t - low - high) / (high - low)

    return p.maximum([(place(start), place(end)) for start, end in where])


def _remez(name: str, source: str, factor: str, *, sharp: bool) -> Claim:
    return Claim(
        name,
        source=source,
        statement=f"max |p| on [0, 1] ≤ {factor} times max |p| on a part of measure c",
        premises={"p": _POLYNOMIALS, "covered": interval_unions()},
        left=lambda p, covered: _on_hull(p, covered, [(0, 1)]),
        right=lambda p, covered: (
            remez_factor(coverage=measure(covered), degree=p.degree, sharp=sharp)
            * _on_hull(p, covered, covered)
        ),
        witnesses=[{"p": Polynomial((0.0, -3.0, 0.0, 4.0)), "covered": ((0.0, 0.5),)}],
    )


def _weight(n: int, j: int, t: Any) -> Any:
    return math.comb(n, j) * t**j * (1 - t) ** (n - j)


def _bernstein_gap(f: LipschitzFunction, n: int, t: Any) -> Any:
    return abs(sum(f(mp.mpf(j) / n) * _weight(n, j, t) for j in range(n + 1)) - f(t))


def _cone_gap(axes: list[tuple[Any, Any]], n: int) -> Any:
    """Return the error at x for the distance to a tip; each axis holds (x, tip)."""

    def cone(point: Any) -> Any:
        return mp.sqrt(sum((u - tip) ** 2 for u, (_, tip) in zip(point, axes, strict=True)))

    total = sum(
        cone([mp.mpf(j) / n for j in index])
        * math.prod(_weight(n, j, x) for j, (x, _) in zip(index, axes, strict=True))
        for index in itertools.product(range(n + 1), repeat=len(axes))
    )
    return abs(total - cone([x for x, _ in axes]))


def _chebyshev(name: str, source: str, factor: str, *, sharp: bool) -> Claim:
    return Claim(
        name,
        source=source,
        statement=f"max |p| on [−x, x] ≤ {factor} times max |p| on [−1, 1]",
        premises={"p": _POLYNOMIALS, "x": numbers(1, 4) | numbers(1, 1e100)},
        left=lambda p, x: p.maximum([(-x, x)]),
        right=lambda p, x: chebyshev_factor(ratio=x, degree=p.degree, sharp=sharp) * p.maximum(),
    )


def _cone(t: float) -> LipschitzFunction:
    return LipschitzFunction((0.0, t, 1.0), (t, 0.0, 1 - t))


# The distance to the point itself is the tight case, and is too rare among all functions.
_AT_A_POINT = st.builds(
    lambda place, n: {"f": place[0], "n": n, "t": place[1]},
    st.tuples(lipschitz_functions(), numbers(0, 1))
    | numbers(TINY, 1 - 1e-16).map(lambda t: (_cone(t), t)),
    whole_numbers(1, 32),
)
_AXIS = st.tuples(numbers(0, 1), numbers(0, 1)) | numbers(0, 1).map(lambda x: (x, x))
_ON_A_BOX = {"p": _POLYNOMIALS, "a": _LENGTH, "b": _LENGTH}

CLAIMS = [
    _remez("remez", "Lemma 2.1, Eq. 2", "(4/c)^n", sharp=False),
    _remez("remez-sharp", "Lemma 2.1, sharp", "T_n(2/c − 1)", sharp=True),
    Claim(
        "bernstein",
        source="Lemma 2.2, Eq. 3",
        statement="|B_n f(t) − f(t)| ≤ l/(2√n)",
        premises=_AT_A_POINT,
        left=_bernstein_gap,
        right=lambda f, n, t: bernstein_error(lipschitz=f.lipschitz, degree=n),
    ),
    Claim(
        "bernstein-pointwise",
        source="Lemma 2.2, sharp",
        statement="|B_n f(t) − f(t)| ≤ l·M_n(t)",
        premises=_AT_A_POINT,
        left=_bernstein_gap,
        right=lambda f, n, t: bernstein_error(lipschitz=f.lipschitz, degree=n, at=t),
        witnesses=[{"f": LipschitzFunction((0.0, 0.5, 1.0), (0.5, 0.0, 0.5)), "n": 4, "t": 0.5}],
    ),
    Claim(
        "bernstein-cube",
        source="Appendix G.1, Eq. 158",
        statement="in k dimensions the error is at most l·√(k/(4n)); tried on distances to a point",
        premises={
            "axes": sequences(_AXIS, 1, 3),
            "n": st.integers(1, 3),
        },
        left=_cone_gap,
        right=lambda axes, n: bernstein_error(lipschitz=1, degree=n, dim=len(axes)),
    ),
    _chebyshev("chebyshev", "Appendix G.2, Eq. 165", "(2x)^m", sharp=False),
    _chebyshev("chebyshev-sharp", "Appendix G.2, Eq. 164", "T_m(x)", sharp=True),
    Claim(
        "markov-diameter",
        source="Lemma G.2, Eq. 167",
        statement="max ‖∇q‖ ≤ (4m²/diameter)·max |q|; q(x, y) = p(y/b) on [−a, a] × [−b, b]",
        premises=_ON_A_BOX,
        left=lambda p, a, b: p.derivative().maximum() / b,
        right=lambda p, a, b: 4 * p.degree**2 / (2 * mp.hypot(a, b)) * p.maximum(),
        expected=REFUTED,
        witnesses=[{"p": Polynomial((0.0, 1.0)), "a": 2.0, "b": 1.0}],
    ),
    Claim(
        "markov-width",
        source="Lemma G.2, repaired",
        statement="max ‖∇q‖ ≤ (4m²/minimal width)·max |q|; q(x, y) = p(y/b) on [−a, a] × [−b, b]",
        premises=_ON_A_BOX,
        left=lambda p, a, b: p.derivative().maximum() / b,
        right=lambda p, a, b: markov_factor(degree=p.degree, width=2 * min(a, b)) * p.maximum(),
    ),
    Claim(
        "markov-ball",
        source="Lemma G.2, on a ball",
        statement="max ‖∇q‖ ≤ (m²/R)·max |q| on a ball of radius R; q(x) = p(x₁/R)",
        premises={"p": _POLYNOMIALS, "radius": _LENGTH},
        left=lambda p, radius: p.derivative().maximum() / radius,
        right=lambda p, radius: (
            markov_factor(degree=p.degree, width=2 * radius, ball=True) * p.maximum()
        ),
    ),
]
