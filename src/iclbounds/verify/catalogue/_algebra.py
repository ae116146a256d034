"""The algebra and the limits in the paper's proofs, checked with sympy."""

from typing import Any

import sympy as sp

from iclbounds.approx.factors import chebyshev_factor
from iclbounds.bayes.theorems.mixed import (
    instruction_ball_bound,
    mixed_instruction_bound,
    mixed_instruction_gradient_bound,
)
from iclbounds.cot.recursion import cot_drift
from iclbounds.paths.padding import padding_bound
from iclbounds.verify.claim import REFUTED, SymbolicClaim
from iclbounds.verify.symbolic import expression

_Pairs = list[tuple[Any, Any]]
_N = sp.Symbol("N", positive=True)
_UNIT_BALLS = {"dim": 1, "score_norm": 1, "inner_radius": 1, "outer_radius": 2}


def _unrolled() -> _Pairs:
    alpha, beta, loss = (sp.symbols(f"{name}:5") for name in ("alpha", "beta", "ell"))
    drift, pairs = 0, []
    for k in range(5):
        drift = beta[k] * loss[k] + alpha[k] * drift
        closed = expression(cot_drift, loss[: k + 1], carry=alpha[: k + 1], injection=beta[: k + 1])
        pairs.append((sp.expand(drift), sp.expand(closed)))
    return pairs


def _softmax_gradient() -> _Pairs:
    i = sp.Symbol("i")
    likelihoods = [sp.Function(f"p{t}")(i) for t in range(3)]
    weights = [c * p for c, p in zip(sp.symbols("c:3"), likelihoods, strict=True)]
    posterior = [weight / sum(weights) for weight in weights]
    scores = [sp.log(p).diff(i) for p in likelihoods]
    mean = sum(p * score for p, score in zip(posterior, scores, strict=True))
    return [(posterior[0].diff(i), posterior[0] * (scores[0] - mean))]


def _binomial_variance() -> _Pairs:
    x, s, n = sp.symbols("x s n", positive=True)
    generating = (1 - x + x * sp.exp(s / n)) ** n * sp.exp(-s * x)  # of S/n − x
    variance = generating.diff(s, 2).subs(s, 0)
    return [(variance, 1 / (4 * n) - (x - sp.S.Half) ** 2 / n)]


def _count_from_bound() -> _Pairs:
    eps, norm, m, gap = sp.symbols("epsilon C_V m Delta", positive=True)
    first_form = expression(
        padding_bound, scores=[gap], pad_scores=[sp.log(m)], value_norm=norm, sharp=True
    )
    return [(sp.solve(first_form - eps, m)[0], eps / (2 * norm - eps) * sp.exp(gap))]


def _chebyshev_growth() -> _Pairs:
    x, u, m = sp.symbols("x u m", positive=True)
    closed = [expression(chebyshev_factor, ratio=x, degree=k, sharp=True) for k in range(6)]
    pairs = [(sp.expand_trig(form), sp.chebyshevt(k, x)) for k, form in enumerate(closed)]
    # At x = cosh u, T_m is (2x)^m times a mean of two powers of shares below 1.
    shares = sp.exp(u) / (2 * sp.cosh(u)), sp.exp(-u) / (2 * sp.cosh(u))
    product = (2 * sp.cosh(u)) ** m * (shares[0] ** m + shares[1] ** m) / 2
    return [
        *pairs,
        (sp.Add(*shares).rewrite(sp.exp), 1),
        (sp.cosh(m * u).rewrite(sp.exp), sp.expand(product)),
    ]


def _stays_bounded(positive: Any) -> _Pairs:
    """Return the limit in N beside itself if it is finite, and beside "finite" if not."""
    limit = sp.limit(positive, _N, sp.oo)
    return [(limit, limit if limit.is_finite else sp.Symbol("finite", real=True))]


def _any_constant() -> _Pairs:
    """Return Eq. 10's left side beside its right side if that is less, and else beside itself."""
    c, t = sp.Symbol("C", positive=True, integer=True), sp.Symbol("t")
    loss, n = sp.Max(0, t - sp.S.Half), (4 * c + 1) ** 2
    left, right = loss.subs(t, 1), 8**n * loss.subs(t, sp.S.Half) + c / sp.sqrt(n)
    return [(left, right if sp.factor(left - right).is_positive else left)]


def _inner_limit() -> _Pairs:
    return _stays_bounded(1 / expression(instruction_ball_bound, n_demos=_N, n_tasks=2))


def _centre_odds() -> _Pairs:
    g, r = sp.symbols("G r", positive=True)
    return _stays_bounded(3**_N / sp.exp(2 * g * sp.sqrt(_N) * r))


def _outer_limit() -> _Pairs:
    bounds = (
        expression(mixed_instruction_bound, 0, n_demos=_N, degree=degree, **_UNIT_BALLS)
        for degree in (1, _N**2)
    )
    return [(sp.limit(bound, _N, sp.oo), sp.oo) for bound in bounds]


def _gradient_order() -> _Pairs:
    bound = expression(
        mixed_instruction_gradient_bound,
        0,
        n_demos=_N,
        degree=4 * _N**2,
        gradient_error=0,
        **_UNIT_BALLS,
    )
    return _stays_bounded(bound)


def _mean_rate() -> _Pairs:
    """Test exp(αN) times a lower bound on the mean wrong mass.

    At an even N, half of the tosses fall each way with probability C(N, N/2)·(pq)^(N/2), which is
    at least (4pq)^(N/2)/(N + 1), and the wrong mass is then ½.
    """
    p, q = sp.Rational(4, 5), sp.Rational(1, 5)
    alpha = (p - q) * sp.log(p / q) / 2
    tie = sp.exp(_N * sp.log(4 * p * q) / 2) / (_N + 1)
    return _stays_bounded(sp.exp(alpha * _N) * tie / 2)


CLAIMS = [
    SymbolicClaim(
        "unrolled-recursion",
        "Eq. 80 from Eq. 79",
        "the recursion unrolls to the sum, for up to five steps",
        _unrolled,
    ),
    SymbolicClaim(
        "softmax-gradient",
        "Appendix F.3, Eq. 124",
        "∇p(t | z) = p(t | z)·(the score of t − the mean score), for three tasks",
        _softmax_gradient,
    ),
    SymbolicClaim(
        "binomial-variance",
        "Eq. 158, the variance",
        "Var(S/n) = 1/(4n) − (x − ½)²/n",
        _binomial_variance,
    ),
    SymbolicClaim(
        "padding-solved", "Eq. 55 from Eq. 54", "Eq. 55 is Eq. 54 solved for m", _count_from_bound
    ),
    SymbolicClaim(
        "chebyshev-growth",
        "Eq. 165 from Eq. 164",
        "T_m(x) = cosh(m·arccosh x) = (2x)^m·(a^m + b^m)/2, for two shares with a + b = 1",
        _chebyshev_growth,
    ),
    SymbolicClaim(
        "proof-sketch-any-constant",
        "Eq. 10, for any constant",
        "for f = max(0, t − ½) and E = [0, ½], some C has max f ≤ 8ⁿ·s + C/√n at n = (4C + 1)²",
        _any_constant,
        REFUTED,
    ),
    SymbolicClaim(
        "inner-ball-limit",
        "Remark after Eq. 154",
        "exp(2G√N·r − αN) does not tend to 0, so its reciprocal stays bounded",
        _inner_limit,
        REFUTED,
    ),
    SymbolicClaim(
        "centre-odds",
        "Appendix G.1, Eq. 152",
        "A_max(N)/exp(2G√N·r) stays bounded, for a centre that is 3 times likelier under a rival",
        _centre_odds,
        REFUTED,
    ),
    SymbolicClaim(
        "outer-ball-limit",
        "Remark after Eq. 166",
        "Eq. 142 grows without limit, at n = 1 and at n = N²",
        _outer_limit,
    ),
    SymbolicClaim(
        "gradient-constant",
        "Eq. 34, as derived from Eqs. 175 and 176",
        "the bound stays bounded in N",
        _gradient_order,
        REFUTED,
    ),
    SymbolicClaim(
        "mean-rate",
        "Eq. 117 averaged, for Corollary 4.5, Eq. 30",
        "the mean of w, times exp(αN) with α = KL/2, stays bounded; coins of 0.8 and 0.2",
        _mean_rate,
        REFUTED,
    ),
]
