"""Large arrays of the closed forms go through plain floats, and keep their accuracy."""

import pickle
import tracemalloc

import mpmath as mp
import numpy as np
import pytest

import iclbounds as ib


def eq42(slope, c, s, n):
    return (4 / c) ** n * s, (1 + (4 / c) ** n) * slope / (2 * mp.sqrt(n))


@pytest.mark.parametrize("decades", [1, 60, 300])
@pytest.mark.parametrize("degree", [None, 1, 700])
def test_the_bound_and_its_terms_are_mpmaths_after_the_arguments_change(decades, degree):
    slope, c, s = 10 ** np.random.default_rng(0).uniform(-decades, 0, (3, 2, 5000))
    slope[0, :2], s[0, 1:3], c[0, 3] = 0, 0, 1
    given = {"lipschitz": slope, "coverage": c[0], "pretrain_loss": s}
    bound = (
        ib.generalization_bound(**given, degree=degree) if degree else ib.lipschitz_bound(**given)
    )
    places = [(0, k) for k in range(5)] + [(1, k) for k in range(0, 5000, 499)]
    cases = [(mp.mpf(slope[i]), mp.mpf(c[0, i[1]]), mp.mpf(s[i])) for i in places]
    slope[:] = s[:] = c[:] = 0.5
    found = [bound.log, *(term.log for term in pickle.loads(pickle.dumps(bound)).terms.values())]
    for place, (l, c, p) in zip(places, cases, strict=True):  # noqa: E741
        terms = eq42(l, c, p, degree) if degree else (p, l * (1 - c))
        expected = [float(mp.log(each)) for each in (sum(terms), *terms)]
        assert [each[place] for each in found] == pytest.approx(expected, rel=1e-12, abs=1e-12)


def test_memory_is_about_twice_the_result():
    x = np.linspace(0.1, 1, 10**6)
    tracemalloc.start()
    ib.generalization_bound(lipschitz=x, coverage=x, pretrain_loss=x, degree=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.1 * x.nbytes
