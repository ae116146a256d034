import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import iclbounds as ib

KINK = ib.PathSamples([0, 0.5, 1], [0.125, 0.125, 0.875], {"ceiling": 1})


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
        (0.5, None, None, math.inf),
        (0.5, {"loss": "total_variation"}, None, 1),
        (3, {"loss": "total_variation"}, None, math.inf),
        (3, None, None, math.inf),
        (0.5, {"ceiling": math.inf}, None, math.inf),
        (0.5, {"ceiling": 2}, 5, 5),
    ],
)
def test_the_ceiling(top, metadata, asked, ceiling):
    result = ib.audit(ib.PathSamples([0, 1], [0, top], metadata), coverage=0.5, ceiling=asked)
    assert {bound.ceiling for bound in result.bounds.values()} == {ceiling}


@pytest.mark.parametrize(
    "bad", [{"coverage": -1}, {"coverage": [0.1, 0.2]}, {"ceiling": 0.5}, {"samples": "path.json"}]
)
def test_bad_input(bad):
    with pytest.raises(ib.InputError, match=next(iter(bad))):
        ib.audit(**{"samples": KINK, "coverage": 0.5, **bad})


def two_points(loss, q0, q1, name):
    return ib.audit(ib.PathSamples([0, 1], loss, {"loss": name}, q0=q0, q1=q1), coverage=0.5)


def total_variation_audit(q0, q1):
    t = np.linspace(0, 1, 9)
    loss = 1 - np.minimum(q0(t), 1 - t) - np.minimum(q1(t), t)
    samples = ib.PathSamples(t, loss, {"loss": "total_variation"}, q0=q0(t), q1=q1(t))
    return ib.audit(samples, coverage=0.5)


@pytest.mark.parametrize(
    ("q0", "q1", "slopes", "noted"),
    [
        (lambda t: 0 * t + 0.75, lambda t: 0 * t + 0.25, (1, 0), True),
        (lambda t: 0.75 + 0 * t, lambda t: (1 - t) / 8, (9 / 8, 1 / 8), True),
        # The model's jump adds 4 to the target's 1.
        (lambda t: 0 * t + 0.5, lambda t: 0.5 * (t < 0.7), (5, 4), False),
        # It takes 3 from the target's 1. Half of the slope's size remains, with the other sign.
        (lambda t: 0 * t + 0.5, lambda t: 0.375 * (t > 0.7), (2, 3), False),
        # A model that follows the target has no loss.
        (lambda t: 1 - t, lambda t: t, (0, 1), False),
    ],
)
def test_the_note_says_when_the_target_sets_the_slope(q0, q1, slopes, noted):
    result = total_variation_audit(q0, q1)
    members = result.to_dict()
    assert (members["lipschitz"], members["model_slope"]) == slopes
    assert members["target_sets_slope"] is result.target_sets_slope is noted
    assert ("moving target sets" in str(result)) is noted
    assert f"probability: {slopes[1]:g} (estimated" in str(result)


@pytest.mark.parametrize(
    ("loss", "q0", "q1", "name", "noted"),
    [
        (np.log([2, 8]), [1 / 2, 1 / 2], [1 / 8, 1 / 8], "nll", True),
        (np.log([2, 8]), [1 / 2, 1 / 9], [1 / 2, 1 / 8], "nll", False),
        ([math.log(2), 800], [1 / 2, 1 / 2], [0, 0], "nll", False),  # q₁ is below float64
        ([0.25, 0.5], [0.75, 0.5], [0.75, 0.5], "total_variation", False),  # one answer
        ([0.25, 0.75], [0.75, 0.75], [0.25, 0.25], "total_variation", True),
        ([0.25, 0.75], [0.75, 0.75], [0.25, 0.25], "reference", False),
        ([0.25, 0.75], [0.75, 0.75], [0.25, 0.25], ["total_variation"], False),
        ([0.25, 0.5], [0.75, 0.75], [0.25, 0.25], "total_variation", False),  # misnamed
    ],
)
def test_the_note_needs_a_loss_with_a_moving_target(loss, q0, q1, name, noted):
    assert two_points(loss, q0, q1, name).target_sets_slope is noted


def test_samples_without_probabilities_get_one_slope_and_no_note():
    result = ib.audit(ib.PathSamples([0, 1], [0, 1], {"loss": "total_variation"}), coverage=0.5)
    assert (result.to_dict()["model_slope"], result.target_sets_slope) == (None, False)
    assert "own slope" not in str(result)


@pytest.mark.parametrize("size", [0.9, 1.1])
def test_a_ceiling_is_never_guessed_from_the_samples(size):
    audit = ib.audit(ib.sample_path(lambda t: size * t**2), coverage=0.25)
    best = audit.bounds["lipschitz"]
    assert best.value == pytest.approx(size * (1 / 16 + 2 * 0.75), rel=0.005)
    assert best.ceiling == math.inf and not best.vacuous and "nothing below" not in str(audit)
    given = ib.audit(ib.sample_path(lambda t: size * t**2, ceiling=1.25), coverage=0.25)
    assert given.bounds["lipschitz"].vacuous


def test_a_printed_bound_is_rounded_up():
    printed = str(ib.audit(ib.PathSamples([0, 1], [0, 1 / 3]), coverage=0.5, ceiling=1))
    assert "0.3334 (not vacuous)" in printed


def test_our_best_is_never_printed_above_the_ceiling():
    steep = ib.PathSamples([0, 0.5, 0.625, 1], [0, 0, 0.875, 0.875])  # s + l·(1 − c) is 3.5
    results = [
        ib.audit(steep, coverage=0.5, ceiling=1),
        ib.audit_anchors([steep], coverage=0.5, ceiling=1),
        ib.audit_chain([steep], coverage=0.5),
        ib.audit_cube(
            lambda u: np.interp(u[:, 0], steep.t, steep.loss), dim=1, degree=8, inner=0.5, ceiling=1
        ),
    ]
    for result in results:
        assert "nothing below 1" in str(result) and " 3.5 (" not in str(result)
        assert "paper's best" in str(result)
