import json
import math

import numpy as np
import pytest

import iclbounds as ib
from iclbounds.plot import plot_cube

SLOPES = np.array([0.3, -0.1, 0.2])


def linear(u):
    return 0.1 + u @ SLOPES


def test_a_linear_loss_has_an_exact_surrogate_and_the_stated_bounds():
    result = ib.audit_cube(linear, dim=3, degree=2, inner=0.5)
    slope, inside = math.sqrt(0.14), 0.35
    error = slope * math.sqrt(3 / 8)
    assert (result.measured, result.worst.tolist()) == (pytest.approx(0.6), [1, 0, 1])
    assert (result.error.real, result.growth.real) == (0, pytest.approx(0.6 / inside))
    assert {key: bound.value for key, bound in result.bounds.items()} == pytest.approx(
        {
            "paper": error + 6**6 * (inside + error),
            "paper_best": error * 2**0.5 + 6**3 * (inside + error * 2**0.5),
            "sharp": error + 19601 * (inside + error),  # T_6(3)
            "lipschitz": inside + slope * math.sqrt(3) / 2,
        }
    )
    assert all(bound.caveats == {ib.Caveat.ESTIMATED} for bound in result.bounds.values())
    assert json.loads(json.dumps(result.to_dict()))["worst_is_estimated"] is False
    assert len(plot_cube(result).axes[0].lines[0].get_xdata()) == 8


def test_the_surrogates_error_is_that_of_a_square():
    result = ib.audit_cube(lambda u: u[:, 0] ** 2, dim=1, degree=4, inner=1)
    assert result.error.real == pytest.approx(0.25 / 4, rel=1e-3)


@pytest.mark.parametrize("max_points", [1, 2**16])
def test_no_bound_is_below_the_measured_loss_where_the_grid_misses_a_cliff(max_points):
    def cliff(u):
        return np.clip(10 * u[:, 0] - 9, 0, 1)

    result = ib.audit_cube(cliff, dim=1, degree=1, inner=0.5, max_points=max_points)
    assert result.bounds["lipschitz"].value == pytest.approx(1)


def test_past_a_full_grid_the_worst_prompt_is_searched_for_and_marked():
    signs = np.tile([1, -1, -1], 10)
    result = ib.audit_cube(lambda u: 0.5 + u @ signs / 100, dim=30, degree=2, inner=0.25)
    assert isinstance(result.measured, ib.Estimate)
    assert (result.measured.value, result.surrogate) == (pytest.approx(0.6), None)
    assert result.worst.tolist() == (signs > 0).tolist()
    assert "an estimate" in str(result)
    assert len(plot_cube(result).axes) == 2
    assert isinstance(ib.audit_cube(linear, dim=3, degree=50, inner=0.5).measured, float)


@pytest.mark.parametrize(
    "change",
    [{"inner": -1}, {"degree": 0}, {"dim": 10**6}, {"f": 3}, {"f": lambda u: -u[:, 0]}],
)
def test_bad_input(change):
    with pytest.raises(ib.InputError):
        ib.audit_cube(**{"f": linear, "dim": 3, "degree": 1, "inner": 0.5} | change)


@pytest.mark.parametrize("max_points", [1100, 5000, 2**16])
@pytest.mark.parametrize("inner", [0, 0.25, 1])
def test_the_search_keeps_to_max_points(max_points, inner):
    slopes, sizes = np.random.default_rng(0).normal(size=512) / 1000, []

    def loss(u):
        sizes.append(len(u))
        return 0.5 + u @ slopes

    result = ib.audit_cube(loss, dim=512, degree=1, inner=inner, max_points=max_points)
    rise = slopes[slopes > 0].sum()
    assert sum(sizes) <= max_points
    assert (
        result.measured.value,
        result.inner_loss.value,
        result.lipschitz.value,
    ) == pytest.approx((0.5 + rise, 0.5 + inner * rise, np.linalg.norm(slopes)))


def test_a_ceiling_is_stated_and_never_guessed_from_the_samples():
    def bound(height, **ceiling):
        found = ib.audit_cube(
            lambda u: height * u[:, 0] ** 2, dim=1, degree=8, inner=0.25, **ceiling
        )
        return found.bounds["lipschitz"]

    assert bound(0.9).value == pytest.approx(0.9 * (1 / 16 + 15 / 8 * 3 / 4))
    assert (bound(0.9).ceiling, bound(0.9).vacuous) == (math.inf, False)
    assert bound(0.9, ceiling=1).vacuous
    with pytest.raises(ib.InputError, match="at most ceiling=1"):
        bound(1.1, ceiling=1)
