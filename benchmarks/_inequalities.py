"""Classical inequalities whose constants are sharp, as claims of a user."""

import math

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from mpmath import mp

from iclbounds import verify
from iclbounds.verify.strategies import lipschitz_functions, numbers


def vectors(number, size):
    return st.lists(number, min_size=size, max_size=size)


def claim(name, statement, premises, left, right):
    given = {"statement": statement, "premises": premises, "left": left, "right": right}
    return verify.Claim(name, source="classical", **given)


def softmax(x):
    weights = [mp.exp(each) for each in x]
    return [each / mp.fsum(weights) for each in weights]


def distance(x, y):
    return mp.norm([a - b for a, b in zip(x, y, strict=True)])


def shares(weights):
    return [mp.mpf(each) / mp.fsum(weights) for each in weights]


def kl(p, q):
    return mp.fsum(a * mp.log(a / b) for a, b in zip(p, q, strict=True))


def softmax_lipschitz(constant):
    points = vectors(numbers(-5, 5), 3)
    return claim(
        "softmax",
        f"softmax is {constant}-Lipschitz",
        {"x": points, "y": points},
        lambda x, y: distance(softmax(x), softmax(y)),
        lambda x, y: constant * distance(x, y),
    )


def bernstein(factor):
    """Return the claim that Bernstein's polynomial errs by at most l·factor(n, t)."""

    def error(f, n, t):
        t = mp.mpf(t)
        weights = (math.comb(n, j) * t**j * (1 - t) ** (n - j) for j in range(n + 1))
        return abs(mp.fsum(w * f(mp.mpf(j) / n) for j, w in enumerate(weights)) - f(t))

    premises = {"f": lipschitz_functions(), "n": st.integers(1, 30), "t": numbers(0, 1)}
    return claim("bernstein-error", "", premises, error, lambda f, n, t: f.lipschitz * factor(n, t))


def true_bernstein_factor(n, t):
    return mp.sqrt(t * (1 - t) / n)


def false_bernstein_factor(n, t):
    return 1 / mp.sqrt(2 * mp.pi * n)


_SIGNED, _POSITIVE, _HYPOTHESIS = numbers(-3, 3), numbers(0.01, 10), st.floats(-3, 3)
_ARRAY = arrays(float, 4, elements=_HYPOTHESIS)

CLASSICAL = [
    softmax_lipschitz(0.5),
    bernstein(true_bernstein_factor),
    claim(
        "cauchy-schwarz",
        "x·y ≤ ‖x‖·‖y‖, in 5 dimensions",
        {"x": vectors(_SIGNED, 5), "y": vectors(_SIGNED, 5)},
        lambda x, y: mp.fdot(x, y),
        lambda x, y: mp.norm(x) * mp.norm(y),
    ),
    claim(
        "am-gm",
        "the geometric mean of 10 numbers is at most their mean",
        {"x": vectors(_POSITIVE, 10)},
        lambda x: mp.root(mp.fprod(x), 10),
        lambda x: mp.fsum(x) / 10,
    ),
    claim(
        "l1-l2",
        "‖x‖₁ ≤ √8·‖x‖₂, on Hypothesis's own floats",
        {"x": vectors(_HYPOTHESIS, 8)},
        lambda x: mp.norm(x, 1),
        lambda x: mp.sqrt(8) * mp.norm(x),
    ),
    claim(
        "pinsker-3",
        "TV² ≤ KL/2, on 3 outcomes",
        {"p": vectors(_POSITIVE, 3), "q": vectors(_POSITIVE, 3)},
        lambda p, q: (
            mp.fsum(abs(a - b) for a, b in zip(shares(p), shares(q), strict=True)) ** 2 / 4
        ),
        lambda p, q: kl(shares(p), shares(q)) / 2,
    ),
    claim(
        "hoeffding-lemma",
        "ln E exp(λ(X − p)) ≤ λ²/8, for a coin",
        {"p": numbers(0, 1), "rate": numbers(-10, 10)},
        lambda p, rate: mp.log1p(p * mp.expm1(rate)) - p * rate,
        lambda p, rate: rate**2 / 8,
    ),
    claim(
        "popoviciu",
        "the variance of up to 10 numbers of [0, 1] is at most ¼",
        {"x": st.lists(numbers(0, 1), min_size=1, max_size=10)},
        lambda x: mp.fsum((each - mp.fsum(x) / len(x)) ** 2 for each in x) / len(x),
        lambda x: mp.mpf(1) / 4,
    ),
    claim(
        "young",
        "ab ≤ a^p/p + b^q/q",
        {"a": _POSITIVE, "b": _POSITIVE, "p": numbers(1.1, 6)},
        lambda a, b, p: a * b,
        lambda a, b, p: a**p / p + b ** (p / (p - 1)) * (p - 1) / p,
    ),
    claim(
        "hadamard",
        "a 3 × 3 determinant is at most the product of its rows' norms",
        {"rows": vectors(vectors(_SIGNED, 3), 3)},
        lambda rows: mp.fsum(
            rows[0][i] * (rows[1][i - 2] * rows[2][i - 1] - rows[1][i - 1] * rows[2][i - 2])
            for i in range(3)
        ),
        lambda rows: mp.fprod(map(mp.norm, rows)),
    ),
    claim(
        "wirtinger",
        "Σ x_i² ≤ Σ (x_i − x_(i−1))²/(2 − 2cos(π/7)), for 6 numbers between zeros",
        {"x": vectors(_SIGNED, 6)},
        lambda x: mp.norm(x) ** 2,
        lambda x: distance([0, *x], [*x, 0]) ** 2 / (2 - 2 * mp.cospi(mp.mpf(1) / 7)),
    ),
    claim(
        "kantorovich",
        "E X·E 1/X ≤ (1 + M)²/(4M) on [1, M], with a range that depends on M",
        numbers(2, 50).flatmap(
            lambda top: st.fixed_dictionaries(
                {"top": st.just(top), "x": vectors(st.floats(1, top), 6)}
            )
        ),
        lambda top, x: mp.fsum(x) * mp.fsum(1 / each for each in x) / 36,
        lambda top, x: (1 + top) ** 2 / (4 * top),
    ),
    claim(
        "softmax-arrays",
        "softmax is ½-Lipschitz in 4 dimensions, written with NumPy",
        {"x": _ARRAY, "y": _ARRAY},
        lambda x, y: np.linalg.norm(np.exp(x) / np.exp(x).sum() - np.exp(y) / np.exp(y).sum()),
        lambda x, y: np.linalg.norm(x - y) / 2,
    ),
]
