"""Bernstein polynomials as polynomials, beside exact fractions and mpmath."""

import math
import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import iclbounds as ib

T = ib.Bernstein([0, 1])
RNG = np.random.default_rng(0)


def exact(values, t):
    """Return the polynomial at t, in mpmath's current precision."""
    n, t = len(values) - 1, mpmath.mpf(t)
    return mpmath.fsum(
        c * math.comb(n, j) * t**j * (1 - t) ** (n - j) for j, c in enumerate(values)
    )


def powers(values):
    """Return the exact coefficients of t^n, ..., t, 1."""
    n, row, found = len(values) - 1, [*map(Fraction, values)], []
    for k in range(n + 1):
        found.append(math.comb(n, k) * row[0])
        row = np.diff(row)
    return [mpmath.mpf(each.numerator) / each.denominator for each in found[::-1]]


def real_roots(values):
    found = mpmath.polyroots(powers(values), maxsteps=500, extraprec=300)
    return sorted(float(z.real) for z in found if abs(z.imag) < 1e-12 and 0 <= z.real <= 1)


def with_roots(*roots, degree=0):
    return math.prod((T - root for root in roots), start=ib.Bernstein(np.ones(degree + 1)))


def test_a_domain_moves_the_grid_the_points_and_the_derivative():
    curve = ib.Bernstein.from_function(np.exp, 5, domain=(-1, 0.3))
    assert curve.values == pytest.approx(np.exp(np.linspace(-1, 0.3, 6)), rel=1e-15)
    assert curve(0.3) == math.exp(0.3) and curve.domain == (-1, 0.3)
    assert curve(0.0) == pytest.approx(float(exact(curve.values.tolist(), 1 / 1.3)), rel=1e-14)
    plane = ib.Bernstein.from_function(
        lambda x: x[:, 0] * x[:, 1], 2, dim=2, domain=[(1, 3), (-4, 0)]
    )
    assert plane([[2.5, -1], [3, -4]]) == pytest.approx([-2.5, -12])
    assert plane.on_grid([2], [-3, 0]) == pytest.approx(np.array([[-6, 0]]))
    assert plane.derivative(1)([2.5, -1]) == pytest.approx(2.5)
    assert pickle.loads(pickle.dumps(plane)) == plane != ib.Bernstein(plane.values)
    assert repr(plane) == "<Bernstein of degree 2 × 2 on [1, 3] × [-4, 0]>"
    assert ib.Bernstein([0, 1], (0, 1)) == T and hash(ib.Bernstein([0, 1], (-0.0, 1))) == hash(T)


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5)), min_size=1, max_size=3))
def test_sums_and_products_agree_with_those_of_the_values(sizes):
    rng = np.random.default_rng(0)
    b, c = (ib.Bernstein(rng.normal(size=shape), (-1, 2)) for shape in zip(*sizes, strict=True))
    x = rng.uniform(-1, 2, (5, len(sizes))).squeeze()
    for formula in (lambda p, q: p * q - q, lambda p, q: 1 - np.float64(2) * p + (q + 3) / 4):
        assert formula(b, c)(x) == pytest.approx(formula(b(x), c(x)), abs=1e-13)


def test_products_and_sums_keep_their_digits_at_degree_1000():
    first, second = RNG.normal(size=1001).tolist(), RNG.normal(size=701).tolist()
    b, c = ib.Bernstein(first), ib.Bernstein(second)
    assert (b * c).degrees == (1700,) and (b - c).degrees == (1000,)
    with mpmath.workdps(30):
        for t in (0.001, 0.37):
            p, q = exact(first, t), exact(second, t)
            assert [(b * c)(t), (b - c)(t)] == pytest.approx([p * q, p - q], abs=1e-14)


@pytest.mark.parametrize("degree", [0, 7, 1000])
def test_the_integral_is_a_sum_of_incomplete_beta_functions(degree):
    from scipy.special import betainc

    values, j = RNG.normal(size=degree + 1), np.arange(degree + 1)
    shares = betainc(j + 1, degree - j + 1, 0.75) - betainc(j + 1, degree - j + 1, 0.125)
    curve, expected = ib.Bernstein(values, (2, 10)), 8 * values @ shares / (degree + 1)
    assert curve.integrate(3, 8) == -curve.integrate(8, 3) == pytest.approx(expected, abs=1e-13)
    assert curve.integrate() == pytest.approx(8 * math.fsum(values) / (degree + 1), abs=1e-13)


@pytest.mark.parametrize("seed", range(12))
def test_roots_and_extremes_agree_with_mpmath(seed):
    values = np.random.default_rng(seed).normal(size=2 + 2 * seed).tolist()
    curve = ib.Bernstein(values, (-1, 3))
    with mpmath.workdps(40):
        assert curve.roots() == pytest.approx(4 * np.array(real_roots(values)) - 1, abs=1e-12)
        turns = real_roots(np.diff([*map(Fraction, values)])) if seed else []
        heights = [float(exact(values, t)) for t in [0, 1, *turns]]
    assert [curve.minimum(), curve.maximum()] == pytest.approx(
        [min(heights), max(heights)], abs=1e-13
    )


@pytest.mark.parametrize("degree", [0, 995])
@pytest.mark.parametrize(
    "roots",
    [
        (1 / 3, 1 / 3),
        (0.5, 0.5, 0.75),
        (0, 0, 1, 0.2),
        (0.7, 0.7, 0.7),
        (0.4, 0.4001),
        (1, 1),
        (0, *[0.5398740394440955, 1] * 3),
    ],
)
def test_multiple_roots_close_ones_and_those_at_the_ends(roots, degree):
    assert with_roots(*roots, degree=degree).roots() == pytest.approx(sorted({*roots}), abs=1e-10)


def test_a_near_miss_is_no_root_and_a_rounded_end_is_one():
    assert not (with_roots(0.3, 0.3) + 1e-13).roots().size and not ib.Bernstein([2]).roots().size
    assert (with_roots(0.3, 0.3) - 1e-12).roots() == pytest.approx(
        [0.3 - 1e-6, 0.3 + 1e-6], abs=1e-9
    )
    wave = ib.Bernstein.from_function(np.sin, 30, domain=(0, 2 * np.pi))
    assert wave.roots() == pytest.approx([0, np.pi, 2 * np.pi], abs=1e-14)


def test_every_root_and_the_highest_peak_at_degree_1000():
    values = np.random.default_rng(1).normal(size=1001).tolist()
    curve, grid = ib.Bernstein(values), np.sin(np.linspace(0, np.pi / 2, 200_001)) ** 2
    heights, roots = curve(grid), curve.roots()
    assert roots.size == np.count_nonzero(np.diff(np.sign(heights))) > 10
    assert 0 <= curve.maximum() - heights.max() + 1e-13 < 1e-6
    with mpmath.workdps(30):
        assert all(exact(values, t - 1e-13) * exact(values, t + 1e-13) < 0 for t in roots[::4])
        spike = [0.0] * 333 + [1.0] + [0.0] * 667
        assert ib.Bernstein(spike).maximum() == pytest.approx(exact(spike, 0.333), abs=1e-13)


def test_roots_are_found_where_the_polynomial_underflows():
    values = np.zeros(3001)
    values[[0, 1500, 3000]] = 1, -1e-300, 1
    # With u = (t/(1 − t))^1500, the roots solve 1 − 1e-300·C(3000, 1500)·u + u² = 0.
    odds = math.exp((math.log(math.comb(3000, 1500)) + math.log(1e-300)) / 1500)
    assert ib.Bernstein(values).roots() == pytest.approx([1 / (1 + odds), odds / (1 + odds)])
    ramp = ib.Bernstein.from_function(lambda t: np.maximum(0, t - 0.9), 1000)
    assert ramp.roots().tolist() == [0] and ramp.minimum() == 0
    assert ib.Bernstein([1.7e308, -1.7e308]).roots() == 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ib.Bernstein([0, 1], (1, 1)), "low < high"),
        (lambda: ib.Bernstein([0, 1], (-1e308, 1e308)), "width"),
        (lambda: ib.Bernstein([0, 1], [(0, 1), (0, 2)]), "one for each axis"),
        (lambda: ib.Bernstein([0, 1], (2, 3))(1), r"x must be in \[2, 3\]"),
        (lambda: ib.Bernstein(np.eye(2), [(0, 1), (2, 3)])([1, 1]), r"x\[..., 1\]"),
        (lambda: T + ib.Bernstein([0, 1], (0, 2)), "one domain"),
        (lambda: T * ib.Bernstein(np.eye(2)), "one domain"),
        (lambda: T * math.nan, "finite"),
        (lambda: T * 1e200 * 1e200, "the product must be finite"),
        (lambda: T / 0, "divided by 0"),
        (lambda: T.integrate(0, 2), "high must be in"),
        (lambda: (0 * T).roots(), "every point is a root"),
        (lambda: ib.Bernstein(np.eye(2)).maximum(), "one variable"),
        (lambda: ib.Bernstein(np.ones(5002)).roots(), "up to 5,000"),
        (lambda: ib.Bernstein(np.ones(10**5)) * ib.Bernstein(np.ones(10**5)), "limit"),
        (lambda: ib.Bernstein.from_function(np.sin, (1, 2, 3)), "pass dim=3"),
        (lambda: ib.Bernstein.from_function(math.sin, 3), "np.vectorize"),
        (lambda: ib.Bernstein.from_function(lambda t: max(t, 0.5), 3), "np.vectorize"),
        (lambda: ib.Bernstein.from_function(np.linalg.norm, 3, dim=2), r"x\[:, k\]"),
        (lambda: ib.Bernstein.from_function(lambda p: p[0] * p[1], 3, dim=2), r"x\[:, k\]"),
    ],
)
def test_bad_input_gets_the_cause(call, message):
    with pytest.raises(ib.InputError, match=message):
        call()
