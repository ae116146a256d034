import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import iclbounds as ib

KINK = ib.PathSamples([0, 0.5, 1], [0.125, 0.125, 0.875])


def test_the_bounds_by_hand():
    result = ib.audit(KINK, coverage=0.5)
    assert (result.measured, result.lipschitz, result.pretrain_loss) == (0.875, 1.5, 0.125)
    assert {key: bound.value for key, bound in result.bounds.items()} == pytest.approx(
        {
            "paper": 512 / 8 + 513 / 2,
            "paper_best": 8 / 8 + 9 * 0.75,
            "sharp": 3 * (0.125 + 0.75),
            "lipschitz": 0.875,
        }
    )
    assert [bound.vacuous for bound in result.bounds.values()] == [True, True, True, False]
    assert all(bound.caveats == {ib.Caveat.ESTIMATED} for bound in result.bounds.values())
    assert "by construction" in str(result)


def test_the_proof_by_hand():
    first, paper = ib.audit(KINK, coverage=0.5).proofs
    # Degree 1 is the chord, which is ½ at t = ½. Degree 3 has the values 1/8, 1/8, 3/8, 7/8.
    assert (first.error.real, first.growth.real) == pytest.approx((0.375, 1.75))
    assert first.error.orders_lost == pytest.approx(math.log10(2))
    assert first.growth.orders_lost == pytest.approx(math.log10(8 / 1.75))
    assert paper.degree == 3
    assert (paper.error.real, paper.growth.real) == pytest.approx((0.1875, 2.8))
    assert paper.growth.bound.value == pytest.approx(512)


@given(st.lists(st.floats(0, 1), min_size=2, max_size=9), st.floats(1e-3, 1))
def test_everything_real_lies_under_its_bound(losses, coverage):
    result = ib.audit(ib.PathSamples(np.linspace(0, 1, len(losses)), losses), coverage=coverage)
    assert all(result.measured <= bound.value + 1e-12 for bound in result.bounds.values())
    for proof in result.proofs:
        assert (proof.error.orders_lost or 0) >= -1e-3
        assert (proof.growth.orders_lost or 0) >= 0
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["measured"] == losses[-1]


def test_a_jump_caps_the_degree_and_leaves_the_growth_unresolved():
    result = ib.audit(ib.sample_path(lambda t: 1.0 * (t > 0.6)), coverage=0.25)
    assert (result.proofs[-1].degree, result.proofs[-1].growth.real) == (10**6, None)
    assert "NOT converged" in str(result)


@pytest.mark.parametrize(
    ("top", "metadata", "asked", "ceiling"),
    [
        (0.5, None, None, 1),
        (3, None, None, math.inf),
        (0.5, {"ceiling": math.inf}, None, math.inf),
        (0.5, {"ceiling": 2}, 5, 5),
    ],
)
def test_the_ceiling(top, metadata, asked, ceiling):
    result = ib.audit(ib.PathSamples([0, 1], [0, top], metadata), coverage=0.5, ceiling=asked)
    assert {bound.ceiling for bound in result.bounds.values()} == {ceiling}


@pytest.mark.parametrize(
    "bad", [{"coverage": 0}, {"coverage": [0.1, 0.2]}, {"ceiling": 0.5}, {"samples": "path.json"}]
)
def test_bad_input(bad):
    with pytest.raises(ib.InputError, match=next(iter(bad))):
        ib.audit(**{"samples": KINK, "coverage": 0.5, **bad})
