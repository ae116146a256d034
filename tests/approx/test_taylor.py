"""Each rule of the Taylor models holds mpmath's function, on the edge of its complex disc."""

import operator

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import BPoly

from iclbounds.approx.bernstein_form import bernstein_form, halves
from iclbounds.approx.first_root import reach_of
from iclbounds.approx.taylor import functions, layers, series
from iclbounds.approx.taylor.model import TaylorModel, matrix_product

POINTS = [mp.expjpi(mp.mpf(k) / 3) for k in range(6)] + [mp.mpf(0.5)]


def each(function):
    return lambda xs: [function(x) for x in xs]


def softmax(xs, weights=(1, 1, 1)):
    terms = [w * mp.exp(x) for w, x in zip(weights, xs, strict=True)]
    return [term / mp.fsum(terms) for term in terms]


def rms_norm(xs):
    return [x / mp.sqrt(mp.fdot(xs, xs) / 3 + 1e-9) for x in xs]


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def square(x):
    return x.mapped(lambda array: array[..., None] * (1 + 0 * array[..., None, :]))


#: The rule, the true function, and whether its input must be positive.
RULES = {
    "exp": (functions.exp, each(mp.exp), False),
    "reciprocal": (functions.reciprocal, each(lambda x: 1 / x), False),
    "log": (functions.log, each(mp.log), True),
    "rsqrt": (lambda x: functions.power(x, -0.5), each(lambda x: 1 / mp.sqrt(x)), True),
    "cube": (lambda x: functions.power(x, 3), each(lambda x: x**3), False),
    "inverse square": (lambda x: functions.power(x, -2), each(lambda x: x**-2), False),
    "erf": (functions.erf, each(mp.erf), False),
    "tanh": (functions.tanh, each(mp.tanh), False),
    "sigmoid": (functions.sigmoid, each(sigmoid), False),
    "sin": (functions.sin, each(mp.sin), False),
    "cos": (functions.cos, each(mp.cos), False),
    "affine": (lambda x: 2 - x * -3 + x, each(lambda x: 2 + 4 * x), False),
    "gelu": (layers.gelu, each(lambda x: x * (1 + mp.erf(x / mp.sqrt(2))) / 2), False),
    "gelu by tanh": (
        layers.gelu_by_tanh,
        each(lambda x: x * sigmoid(2 * mp.sqrt(2 / mp.pi) * (x + 0.044715 * x**3))),
        False,
    ),
    "silu": (layers.silu, each(lambda x: x * sigmoid(x)), False),
    "softmax": (layers.softmax, softmax, False),
    "weighted softmax": (
        lambda x: layers.softmax(-x, x),
        lambda xs: softmax([-x for x in xs], xs),
        True,
    ),
    # The exponential of a log, so that mpmath's choice of branch cannot matter.
    "log-softmax": (lambda x: functions.exp(layers.log_softmax(x)), softmax, False),
    "rms norm": (lambda x: layers.rms_norm(x, 1e-9), rms_norm, False),
    "layer norm": (
        lambda x: layers.layer_norm(x, 1e-9),
        lambda xs: rms_norm([x - mp.fsum(xs) / 3 for x in xs]),
        False,
    ),
    "matrix product": (
        lambda x: layers.total(matrix_product(square(x), square(x))).mapped(lambda a: a[..., 0]),
        lambda xs: [3 * x * mp.fsum(xs) for x in xs],
        False,
    ),
}


def shares_of_the_remainder(name, library, order, seed):
    """Return the true error over the remainder and rounding, at each point and entry."""
    rule, truth, is_positive = RULES[name]
    rng = np.random.default_rng(seed)
    # The input is a polynomial of two degrees more, whose last two are its remainder.
    size = 10.0 ** rng.choice([-8, -2, 0, 0, 0, 1, 2])  # near a pole at 0, or saturated
    full = rng.normal(size=(order + 3, 3)) * rng.uniform(0, 1) ** np.arange(order + 3)[:, None]
    full[0] = size * (np.abs(full[0]) if is_positive else full[0])
    full[1:] *= 10 ** rng.uniform(-2, 1.5)
    full[-2:] *= rng.choice([0, 1])
    found = rule(TaylorModel(*map(library, (full[:-2], np.abs(full[-2:]).sum(0))), 1.0))
    coefficients, remainder = np.asarray(found.coefficients), np.asarray(found.remainder)
    rounding = 1e-12 * (np.abs(coefficients).sum(0) + (name in ("gelu", "log"))) + 1e-150
    shares = []
    with mp.workdps(40):
        for z in POINTS:
            true = truth([mp.polyval(column[::-1].tolist(), z * found.radius) for column in full.T])
            own = [mp.polyval(column[::-1].tolist(), z) for column in coefficients.T]
            errors = np.array([float(abs(a - b)) for a, b in zip(true, own, strict=True)])
            shares.append(errors / (remainder * float(abs(z)) ** (order + 1) + rounding))
    return np.array(shares)


@pytest.mark.parametrize("name", RULES)
@settings(max_examples=30)
@given(order=st.integers(1, 8), seed=st.integers(0, 2**32))
def test_the_true_function_lies_inside(name, order, seed):
    assert shares_of_the_remainder(name, np.asarray, order, seed).max() <= 1 + 1e-15


@pytest.mark.parametrize("name", RULES)
def test_so_it_does_on_tensors_and_the_remainder_is_no_giveaway(name):
    torch = pytest.importorskip("torch")
    shares = [shares_of_the_remainder(name, torch.asarray, 3, seed).max() for seed in range(8)]
    assert 0.02 < max(shares) <= 1


def test_a_spike_whose_tail_underflows_at_the_centre_is_not_missed():
    x = TaylorModel.variable(np.array(40.0), 100, 16)
    found = functions.exp(-(x * x))
    assert found.radius < 40 or found.size() >= 1


@pytest.mark.parametrize("rule", [functions.reciprocal, functions.log])
def test_a_singular_centre_is_refused(rule):
    with pytest.raises(functions.SingularityError):
        rule(TaylorModel.variable(np.zeros(1), 1, 4))


def test_constant_weights_act_on_remainders_by_their_sizes():
    x, weights = TaylorModel(np.ones((2, 1, 2)), np.array([[1.0, 2]]), 1), np.array([[3.0], [-4]])
    assert matrix_product(x, weights).remainder.item() == 11
    flipped = x.mapped(operator.methodcaller("swapaxes", -1, -2))
    assert matrix_product(weights.T, flipped).remainder.item() == 11


def test_bernstein_coefficients_give_the_polynomial():
    coefficients, u = np.random.default_rng(0).normal(size=7), np.linspace(0, 1, 9)
    form = bernstein_form(coefficients, -0.4, 0.8)
    for own, low in zip(halves(form[None]), (-0.4, 0.2), strict=True):
        expected = np.polyval(coefficients[::-1], low + 0.6 * u)
        assert BPoly(own[:, None], [0, 1])(u) == pytest.approx(expected)


@pytest.mark.parametrize("n_terms", [2, 8, 13, 70])
def test_the_kernels_keep_the_digits_of_every_coefficient(n_terms, monkeypatch):
    rng = np.random.default_rng(n_terms)
    falling = 1e-3 ** np.arange(n_terms)[:, None, None, None]
    a, b = rng.random((n_terms, 2, 3, 37)) * falling, rng.random((n_terms, 2, 37, 11)) * falling
    a[0, 0] *= 1e-30  # the constant term is far the smallest, or far the largest
    b[0, 1] *= 1e30
    a[1:, 1, 1], b[2:, :, :9] = 0, 0

    def results():
        found = [series.product(a, a[:, :, :1]), series.matrix_product(a, b)]
        found += [series.recurrence(a, a[0]), series.recurrence(a, a[0], a[0] + 1)]
        return [part for each in found for part in each]

    compiled = results()
    monkeypatch.setattr(series, "is_compiled", lambda *_: False)
    for found, plain in zip(compiled, results(), strict=True):
        np.testing.assert_allclose(found, np.broadcast_to(plain, found.shape), rtol=1e-12)


@given(
    st.lists(st.floats(-2, 2).filter(lambda x: abs(x) > 1e-3), min_size=1, max_size=6, unique=True)
)
def test_the_reach_of_a_polynomial_never_passes_a_change_of_its_sign(roots):
    coefficients = np.polynomial.polynomial.polyfromroots(roots)
    (reach,) = reach_of(coefficients[None] * np.sign(coefficients[0]))
    with mp.workdps(50):
        exact = (coefficients * np.sign(coefficients[0]))[::-1].tolist()
        least = min(mp.polyval(exact, mp.mpf(z)) for z in np.linspace(0, reach, 50))
    assert least > -1e-15 * np.abs(coefficients).sum()


@pytest.mark.parametrize(
    ("roots", "first"), [([0.25], 0.25), ([-1, 0.5, 0.9], 0.5), ([-0.5, 0.01, 2], 0.01), ([2], 1)]
)
def test_the_reach_closes_in_on_a_simple_root(roots, first):
    coefficients = np.polynomial.polynomial.polyfromroots(roots)
    assert reach_of(coefficients[None] * np.sign(coefficients[0])) == pytest.approx([first])


def test_a_remainder_never_underflows_to_nothing():
    found = functions.exp(TaylorModel.variable(np.zeros(1), 1e-3, 200))
    assert found.remainder > 0 and found.within(1e-9).remainder > 0
