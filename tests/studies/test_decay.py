import numpy as np
import pytest
from scipy.optimize import curve_fit

import iclbounds as ib
from iclbounds.studies import fit_decay

N = np.array([1, 2, 4, 8, 16])


def noisy(curve, noise, size=100, seed=0):
    return np.abs(curve + noise * np.random.default_rng(seed).normal(size=(size, len(curve))))


@pytest.mark.parametrize("curve", [0.5 * np.exp(-0.4 * N) + 0.1, 0.6 / N, 0.6 - 0.03 * N])
def test_the_fit_is_scipys(curve):
    samples = noisy(curve, 0.02)
    expected, _ = curve_fit(
        lambda n, b, a, e: b * np.exp(-a * n) + e, N, samples.mean(0), (1, 0.3, 0.1), bounds=(0, 9)
    )
    fit = fit_decay(N, samples)
    assert [fit.scale.value, fit.rate.value, fit.floor.value] == pytest.approx(expected, abs=1e-3)
    assert isinstance(fit(32), ib.Estimate)
    assert fit.to_dict()["caveats"] == ["ESTIMATED"]


@pytest.mark.parametrize(
    ("samples", "verdict"),
    [
        (noisy(0.5 * np.exp(-0.3 * N) + 0.1, 0.02), "exponential"),
        (noisy(0.5 * N**-0.7 + 0.1, 0.02), "power law"),
        (noisy(0.1 * N**-0.7 + 0.4, 0.2, size=10), "cannot tell"),
        (np.full((5, 5), 0.3), "cannot tell"),
        (np.zeros((5, 5)), "cannot tell"),
    ],
)
def test_a_verdict_is_given_only_where_the_data_earn_it(samples, verdict):
    assert fit_decay(N, samples).verdict == verdict


def test_the_interval_mostly_holds_the_true_rate():
    curve = 0.5 * np.exp(-0.4 * N) + 0.2
    ends = [fit_decay(N, noisy(curve, 0.05, seed=s)).intervals["rate"] for s in range(12)]
    assert sum(low < 0.4 < high for low, high in ends) >= 10
    assert max(high - low for low, high in ends) < 0.15


@pytest.mark.parametrize("n_prompts", [3, 10, 200])
@pytest.mark.parametrize("spread", [0.2, 1])
@pytest.mark.slow
def test_verdicts_and_intervals_are_wrong_at_most_delta_of_the_time(n_prompts, spread):
    n, rng = np.arange(1, 17), np.random.default_rng(0)

    def fits(curve):
        noise = rng.lognormal(-(spread**2) / 2, spread, (40, n_prompts, n.size))
        return [fit_decay(n, samples) for samples in curve * noise]

    exponential, power = fits(0.5 * np.exp(-0.3 * n) + 0.1), fits(0.5 * n**-0.7 + 0.1)
    assert sum(fit.verdict == "exponential" for fit in power) <= 2
    assert sum(fit.verdict == "power law" for fit in exponential) <= 2
    ends = [fit.intervals["rate"] for fit in exponential]
    assert sum(low <= 0.3 <= high for low, high in ends) >= 38


def test_zero_demonstrations_and_the_order_of_columns_do_not_matter():
    samples = noisy(0.6 / N, 0.02)
    other = fit_decay([*N[::-1], 0], np.c_[samples[:, ::-1], samples[:, 0]])
    assert other.to_dict() == fit_decay(N, samples).to_dict()


@pytest.mark.parametrize(
    ("n", "shape"), [([0, 1, 2, 4], (3, 4)), ([1, 1, 2, 3, 4], (3, 5)), (N, (3, 4)), (N, (1, 5))]
)
def test_too_little_data_is_refused(n, shape):
    with pytest.raises(ib.InputError, match="n_demos"):
        fit_decay(n, np.ones(shape))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_fit_does_not_depend_on_the_unit(unit):
    n = np.array([1, 2, 4, 8, 16])
    fit = fit_decay(n, unit * (np.outer(np.linspace(0.5, 1.5, 50), np.exp(-0.3 * n)) + 0.1))
    found = float(fit.scale) / unit, float(fit.rate), float(fit.floor) / unit
    assert found == pytest.approx((1, 0.3, 0.1), rel=1e-3)
    assert 0 < fit.held_out_error["exponential"] < fit.held_out_error["power law"] < unit
