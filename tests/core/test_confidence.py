import math
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import iclbounds as ib

LAWS = {
    "rare": stats.bernoulli(0.02),
    "coin": stats.bernoulli(0.5),
    "skewed": stats.beta(0.1, 2),
    "near one": stats.beta(3, 0.2),
    "narrow": stats.uniform(0.3, 0.01),
}


def assert_rarely(misses, delta):
    assert stats.binomtest(int(misses.sum()), misses.size, delta, "greater").pvalue > 1e-3


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("size", [1, 10, 150])
def test_both_bounds_miss_no_more_often_than_delta(law, size):
    law = LAWS[law]
    samples = law.rvs((250, size), random_state=size)
    for data in (samples[:125], np.sort(samples[125:])):
        assert_rarely(ib.mean_bound(data, delta=0.2).value < law.mean(), 0.2)
        for q in (0.5, 0.9):
            assert_rarely(ib.quantile_bound(data, quantile=q, delta=0.2).value < law.ppf(q), 0.2)


@pytest.mark.parametrize("binary", [False, True])
def test_the_exact_chance_of_a_miss_on_coins_is_at_most_delta(binary):
    n = 40
    limits = ib.mean_bound(np.tri(n + 1, n, -1), delta=0.05, binary=binary).value
    for p in np.nextafter(limits[:-1], 1):
        assert stats.binom.pmf(np.flatnonzero(limits < p), n, p).sum() <= 0.05 * (1 + 1e-9)


def test_the_order_never_matters():
    samples = np.random.default_rng(0).beta(0.3, 2, 200)
    orders = [samples, np.sort(samples), np.sort(samples)[::-1]]
    assert np.ptp(ib.mean_bound(orders, delta=0.05).log) == 0


@pytest.mark.parametrize("centre", [0.05, 0.5, 0.9])
def test_low_variance_beats_hoeffding(centre):
    samples = np.random.default_rng(0).normal(centre, 0.1, 200).clip(0, 1)
    margin = ib.mean_bound(samples, delta=0.05).value - samples.mean()
    assert 0 < margin <= 0.6 * math.sqrt(math.log(20) / 400)


@pytest.mark.parametrize(("ones", "delta"), [(0, 0.05), (7, 0.05), (49, 0.5), (3, 1e-30)])
def test_the_binomial_bound_solves_its_tail(ones, delta):
    p = mp.mpf(ib.mean_bound(np.arange(50) < ones, delta=delta, binary=True).value)
    tail = sum(mp.binomial(50, k) * p**k * (1 - p) ** (50 - k) for k in range(ones + 1))
    assert float(tail) == pytest.approx(delta, rel=1e-10, abs=0)


@pytest.mark.parametrize(("n", "delta"), [(28, 0.05), (29, 0.05), (100, 0.05), (600, 1e-20)])
def test_the_quantile_bound_takes_the_least_order_statistic(n, delta):
    def tail(k):
        return Fraction(sum(math.comb(n, j) * 9**j for j in range(k, n + 1)), 10**n)

    bound = ib.quantile_bound(np.arange(n, 0, -1) / (n + 1), quantile=0.9, delta=delta)
    rank = round(bound.value * (n + 1))
    assert tail(rank) <= delta < tail(rank - 1)
    assert (bound.vacuous, bound.failure_probability) == (n == 28, delta)


def test_all_ones_give_the_trivial_bound():
    assert ib.mean_bound([1, 1], delta=0.1).value == 1
    assert ib.mean_bound([1, 1], delta=0.1, binary=True).vacuous


def test_a_paired_interval_holds_the_difference():
    second = np.random.default_rng(0).uniform(0, 0.7, 300)
    low, high = ib.difference_interval(second + 0.2, second, delta=0.05)
    assert 0.15 < low < 0.2 < high < 0.25


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ([], {}, "one or more"),
        (0.5, {}, "one or more"),
        ([0.5, 1.5], {}, r"samples must be in \[0, 1\], got 1.5 at index 1"),
        ([np.nan], {}, "samples must be in"),
        ([0.5], {"delta": 1}, "delta must be in"),
    ],
)
def test_bad_input(samples, options, message):
    with pytest.raises(ib.InputError, match=message):
        ib.mean_bound(samples, **{"delta": 0.05, **options})
    with pytest.raises(ib.InputError, match=message):
        ib.quantile_bound(samples, quantile=0.5, **{"delta": 0.05, **options})


def test_binary_is_checked():
    with pytest.raises(ib.InputError, match="0 or 1"):
        ib.mean_bound([0, 0.5], delta=0.05, binary=True)


def test_the_risk_of_an_array_of_bounds_is_that_of_each_entry():
    bounds = ib.mean_bound(np.zeros((20, 20)), delta=0.05)
    assert bounds.shape == (20,)
    assert "Each entry fails with probability at most 0.05." in bounds.explain()
    assert "Some entry fails with probability at most 1." in bounds.explain()
    assert "each fails" in str(bounds)
