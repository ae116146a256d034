"""The ends of a range, and a δ that is rounded, give the value that is meant."""

import io
import json
import math
from fractions import Fraction

import numpy as np
import pytest

import iclbounds as ib
from iclbounds import plot

RAMP = ib.PathSamples([0, 0.5, 1], [0.125, 0.125, 0.375])


def test_with_no_coverage_the_lipschitz_bound_is_the_anchors_loss_plus_the_slope():
    bound = ib.lipschitz_bound(lipschitz=0.5, coverage=[0, 1], pretrain_loss=0.125)
    assert bound.value == pytest.approx([0.625, 0.125])


@pytest.mark.parametrize(
    ("audit", "paths", "draw"),
    [
        (ib.audit, RAMP, plot.plot_audit),
        (ib.audit_anchors, [RAMP], plot.plot_anchors),
        (ib.audit_chain, [RAMP], plot.plot_chain),
    ],
)
def test_an_audit_with_no_coverage_keeps_the_lipschitz_bound_alone(audit, paths, draw):
    result = audit(paths, coverage=0)
    assert result.bounds["lipschitz"].value == pytest.approx(0.625)
    assert [bound.vacuous for bound in result.bounds.values()] == [True, True, True, False]
    assert "inf (vacuous)" in str(result)
    json.dumps(result.to_dict(), allow_nan=False)
    draw(result).savefig(io.BytesIO())


@pytest.mark.parametrize("max_points", [1, 4, 100])
def test_a_cube_whose_inner_region_is_one_corner(max_points):
    result = ib.audit_cube(
        lambda u: 0.1 + u @ [0.3, 0.4], dim=2, degree=2, inner=0, max_points=max_points
    )
    assert result.bounds["lipschitz"].value == pytest.approx(0.1 + 0.5 * math.sqrt(2))
    assert result.bounds["paper_best"].value == math.inf


def test_the_direct_bound_of_format_6_starts_from_a_point_and_from_no_demonstration():
    bound = ib.mixed_instruction_lipschitz_bound(
        0.125, n_demos=[4, 0], score_norm=1, inner_radius=0, outer_radius=0.5
    )
    assert bound.value == pytest.approx([0.625, 0.125])


def test_the_least_and_the_largest_quantile():
    bound = ib.quantile_bound([0.5, 0.25], quantile=[0, 1], delta=0.05)
    assert bound.value == pytest.approx([0.25, 1])


@pytest.mark.parametrize("size", [9, 19, 99, 999])
def test_a_conformal_rank_is_that_of_the_exact_delta_however_it_was_rounded(size):
    for percent in range(1, 100):
        rank = math.ceil((size + 1) * Fraction(100 - percent, 100))
        for delta in (percent / 100, 1 - (100 - percent) / 100):
            bound = ib.conformal_bound(np.arange(1, size + 1), delta=delta)
            assert bound.value == pytest.approx(rank if rank <= size else math.inf)
            assert bound.failure_probability >= (size + 1 - rank) / (size + 1)


def test_a_delta_that_is_truly_too_small_gives_no_conformal_bound():
    assert ib.conformal_bound(range(9), delta=0.1 - 1e-12).value == math.inf


@pytest.mark.parametrize(
    ("size", "q", "delta"), [(1, 0.1, 1 - 0.9), (2, 0.1, 0.01), (3, 0.2, 0.008)]
)
def test_a_quantile_bound_whose_tail_is_exactly_delta(size, q, delta):
    bound = ib.quantile_bound([0.5] * size, quantile=q, delta=delta)
    assert bound.value == pytest.approx(0.5)
    assert delta <= bound.failure_probability == pytest.approx(q**size)
    assert ib.quantile_bound([0.5] * size, quantile=q, delta=delta * (1 - 1e-8)).vacuous
