import functools
import itertools
import tracemalloc

import numpy as np
import pytest
from scipy.stats import binom

import iclbounds as ib
from iclbounds.approx._cells import cheapest_count, on_cells
from tests.support import bernstein_sum, reference

FUNCTIONS = {
    "norm2(x-0.3)": lambda x: np.linalg.norm(x - 0.3, axis=-1),
    "max(x)": lambda x: x.max(axis=-1),
    "prod(x^2)": lambda x: np.prod(x**2, axis=-1),
}


def plain(values, point):
    for x in point:
        values = np.tensordot(binom.pmf(range(len(values)), len(values) - 1, x), values, 1)
    return values


@reference("bernstein_tensor")
def test_reference(given, expected):
    f, x, truth = FUNCTIONS[given["h"]], given["x"], float(expected["value"])
    p = ib.Bernstein.from_function(f, given["n"], dim=len(x))
    assert p(x) == pytest.approx(truth, rel=1e-13, abs=0)
    value, error = ib.bernstein_monte_carlo(f, x, degree=given["n"], rng=0)
    assert abs(value - truth) < 4 * error + 1e-11


@pytest.mark.parametrize("shape", [(3, 5), (1, 4), (2, 1, 7), (3000, 2), (4, 3, 2, 5), (2,) * 9])
def test_points_and_grids_with_unequal_degrees(shape):
    rng = np.random.default_rng(0)
    p = ib.Bernstein(rng.uniform(-1, 1, shape))
    axes = [np.append(rng.random(1 + i % 2), i % 2) for i in range(len(shape))]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    found = p(points)
    assert p.on_grid(*axes) == pytest.approx(found, abs=1e-13)
    for point, value in zip(points.reshape(-1, len(shape))[:20], found.flat, strict=False):
        assert value == pytest.approx(plain(p.values, point), abs=1e-13)


def test_workers_change_nothing():
    rng = np.random.default_rng(0)
    p, x = ib.Bernstein(rng.normal(size=(20, 20, 20))), rng.random((20_000, 3))
    assert np.array_equal(p(x, workers=1), p(x, workers=3))
    assert p(x)[-1] == pytest.approx(plain(p.values, x[-1]))


def test_partial_derivative():
    p = ib.Bernstein.from_function(lambda x: x[:, 0] * x[:, 1] ** 2, [3, 4], dim=2)
    # B_4 of y² is y² + y(1 − y)/4.
    assert p.derivative(1)([0.5, 0.25]) == pytest.approx(0.5 * (0.5 + 0.5 / 4))


def test_the_standard_error_is_that_of_the_mean():
    result = ib.bernstein_monte_carlo(
        lambda x: x.sum(axis=1), np.full((2, 900), 0.5), degree=9, rng=1
    )
    assert result.standard_error == pytest.approx([5 / 100] * 2, rel=0.05)


def test_a_large_grid_is_refused_before_it_is_allocated():
    tracemalloc.start()
    with pytest.raises(ib.InputError, match="bernstein_monte_carlo"):
        ib.Bernstein.from_function(np.sum, 8, dim=10**9)
    with pytest.raises(ib.InputError, match="limit"):
        ib.Bernstein(np.ones((2, 2, 2))).on_grid(*[np.zeros(1000)] * 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p([0.5, 0.5, 0.5]), r"\(\.\.\., 2\)"),
        (lambda p: p(0.5), r"\(\.\.\., 2\)"),
        (lambda p: p.on_grid([0.5]), "2 lists"),
        (lambda p: p.on_grid([0.5], [2]), r"axes\[1\]"),
        (lambda p: ib.bernstein_monte_carlo(p, [0.5, 0.5], degree=3, draws=1), "draws"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ib.InputError, match=message):
        call(ib.Bernstein(np.eye(2)))


@pytest.mark.parametrize("degree", [57, 128, 129])
def test_both_ways_of_building_a_basis_are_accurate(degree):
    values = np.random.default_rng(degree).uniform(0.9, 1, degree + 1)
    x = np.array([0, 1e-308, 1e-9, 0.1, 0.3, 0.5, 0.77, 1 - 2.0**-53, 1])
    found = ib.Bernstein(np.outer(values, values))(np.c_[x, x[::-1]])
    line = np.array([float(bernstein_sum(values, point)) for point in x])
    assert found == pytest.approx(line * line[::-1], abs=1e-13, rel=0)


@pytest.mark.parametrize("shape", [(4, 7), (3, 200, 5)])
def test_the_kernels_agree_with_the_plain_references_that_serve_few_points(shape):
    rng = np.random.default_rng(0)
    p, points = ib.Bernstein(rng.uniform(-1, 1, shape)), rng.random((20_000, len(shape)))
    points[:2] = [[0], [1]]
    assert p(points)[:9] == pytest.approx(p(points[:9]), rel=0, abs=1e-14)


@pytest.mark.parametrize(
    ("shape", "count"), [((33, 33, 33), 4), ((33, 20, 1), 8), ((129, 60), 2), ((1200, 3), 16)]
)
@pytest.mark.parametrize("kind", ["alternating", "random signs", "near 1"])
def test_cells_are_accurate_on_the_steepest_polynomials(shape, count, kind):
    rng = np.random.default_rng(0)
    lines = {
        "alternating": [(-1.0) ** np.arange(size) for size in shape],
        "random signs": [rng.choice([-1.0, 1.0], size) for size in shape],
        "near 1": [rng.integers(60, 65, size) / 64 for size in shape],
    }[kind]
    x = np.array([0, 1e-9, 0.003, np.nextafter(0.25, 0), 0.25, 0.5, 0.77, 0.999, 1 - 2.0**-53, 1])
    exact = [[float(bernstein_sum(line, point)) for point in x] for line in lines]
    points = np.array(list(itertools.product(x, repeat=len(shape))))
    found = on_cells(functools.reduce(np.multiply.outer, lines), points, count, 1)
    assert found == pytest.approx(
        functools.reduce(np.multiply.outer, exact).ravel(), rel=0, abs=5e-14
    )


def test_many_points_go_by_cells_and_keep_the_digits_of_tiny_values():
    p = ib.Bernstein.from_function(lambda x: x[:, 0] * x[:, 1] ** 2, 100, dim=2)
    points = np.random.default_rng(0).random((100_000, 2)) ** 4
    points[:2] = [[0], [1]]
    assert cheapest_count(p.values.shape, len(points))
    (x, y), found = points.T, p(points, workers=1)
    np.testing.assert_allclose(found, x * (y**2 + y * (1 - y) / 100), rtol=1e-11)
    assert np.array_equal(found, p(points, workers=3))
