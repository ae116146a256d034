import numpy as np
import pytest

import iclbounds as ib


@pytest.mark.parametrize("last_error", [0.5, -0.5])
def test_linear_rollouts_attain_eq77_in_both_directions(last_error):
    errors = iter([0.01, 0.02, 0.03, last_error])
    run = ib.rollout(
        lambda z: 2 * z + next(errors), lambda z: 2 * z, lambda z, a: z / 2 + a / 2, 1.0, n_steps=4
    )
    known = {"carry": 1.5, "injection": 0.5, "oracle_lipschitz": 2}
    assert run.carry.value[1:] == pytest.approx([1.5, 1.5])
    assert run.injection.value == pytest.approx([0.5] * 3)
    assert run.oracle_lipschitz.value == pytest.approx(2)
    assert run.drift == pytest.approx([0, 0.005, 0.0175, 0.04125])
    assert run.drift_bound.value == pytest.approx(run.drift)
    smaller, larger = sorted([run.error, run.step_losses[-1]])
    assert (larger == run.error) == (last_error > 0)
    assert ib.cot_bound(run.step_losses[:-1], **known, final_loss=smaller).value == pytest.approx(
        larger
    )


def test_appending_has_the_stated_constants_and_may_work_in_place():
    def append(state, answer):
        state.append(answer)
        return state

    start = [1.0]
    run = ib.rollout(lambda z: 3 * z[-1] + 0.1, lambda z: 3 * z[-1], append, start, n_steps=3)
    assert start == [1.0]
    assert run.oracle_states[-1] == [1, 3, 9]
    assert run.injection.value == pytest.approx([1, 1])
    assert run.carry.value[1] == pytest.approx(np.sqrt(1 + 3**2))
    assert run.error < run.bound.value
    assert run.bound.caveats == run.drift_bound.caveats == {ib.Caveat.ESTIMATED}


def test_states_of_any_kind_take_their_own_distances():
    def differences(a, b):
        return sum(x != y for x, y in zip(a, b, strict=True))

    arguments = (lambda z: "b", lambda z: z[-1], str.__add__, "a")
    run = ib.rollout(*arguments, n_steps=3, distance=differences, loss=differences)
    assert (run.drift.tolist(), run.step_losses.tolist(), run.error) == ([0, 1, 2], [1, 0, 0], 1)
    with pytest.raises(ib.InputError, match="unless distance= and loss="):
        ib.rollout(*arguments, n_steps=3)


def test_one_step_and_bad_input():
    assert ib.rollout(abs, lambda z: 0, max, -2, n_steps=1).bound.value == pytest.approx(2)
    noise = np.random.default_rng(0)
    with pytest.raises(ib.InputError, match="deterministic"):
        ib.rollout(abs, abs, lambda z, a: noise.random(), 1, n_steps=2)
    with pytest.raises(ib.InputError, match="n_steps"):
        ib.rollout(abs, abs, max, 1, n_steps=0)


def squared(a, b):
    return (a - b) ** 2


@pytest.mark.parametrize("metrics", [{"loss": squared}, {"loss": squared, "distance": squared}])
def test_a_loss_that_is_no_metric_never_gives_a_bound_below_the_error(metrics):
    with pytest.raises(ib.InputError, match="is not a metric"):
        ib.rollout(lambda z: z + 0.125, lambda z: z, lambda z, a: z + a, 0.0, n_steps=2, **metrics)


@pytest.mark.parametrize("seed", range(20))
def test_an_attained_bound_is_not_rounded_below_its_error(seed):
    slope, error = np.random.default_rng(seed).uniform(0.1, 3, 2)
    run = ib.rollout(lambda z: slope * z + error, lambda z: slope * z, np.add, 1.0, n_steps=5)
    assert run.error <= run.bound.value <= run.error * (1 + 1e-9)
    assert (run.drift <= run.drift_bound.value).all()
