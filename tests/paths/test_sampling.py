import numpy as np
import pytest
from scipy.special import expit

import iclbounds as ib


@pytest.mark.parametrize(
    ("loss", "slope"),
    [
        (lambda t: 0.3 + 0 * t, 0),
        (lambda t: 0.7 * t, 0.7),
        (lambda t: np.abs(t - 0.3), 1),
        (lambda t: np.maximum(0, t - 0.5), 1),
        (lambda t: np.clip(20 * (t - 0.41), 0, 1), 20),
        (lambda t: expit(40 * (t - 0.37)), 10),
        (lambda t: expit(400 * (t - 0.81)), 100),
        (lambda t: np.exp(-30 * t), 30),
        (lambda t: t**12, 12),
        (lambda t: 1 + np.sin(9 * t), 9),
    ],
)
def test_adaptive_sampling_finds_the_slope(loss, slope):
    asked = []
    samples = ib.sample_path(lambda t: asked.extend(t) or loss(t))
    assert len(asked) == len(samples) <= 33
    assert 0.97 * slope <= samples.slope <= slope * (1 + 1e-9)
    assert samples.converged
    assert np.array_equal(samples.loss, loss(samples.t))


@pytest.mark.parametrize("where", [0, 0.001, 0.3, 0.5, 0.777, 0.999])
@pytest.mark.parametrize("height", [1, 0.02])
def test_a_jump_does_not_converge(where, height):
    def loss(t):
        return 0.5 * t + height * (t > where)

    assert not ib.sample_path(loss).converged
    assert not ib.sample_path(loss, points=257).converged


def test_an_infinite_slope_does_not_converge():
    assert not ib.sample_path(np.sqrt).converged


@pytest.mark.parametrize("seed", range(20))
def test_noise_does_not_converge(seed):
    rng = np.random.default_rng(seed)
    samples = ib.sample_path(lambda t: 0.1 + 0.8 * t**2 + rng.uniform(-0.004, 0.004, t.shape))
    assert not samples.converged


def test_a_known_noise_floor_stops_the_refinement():
    rng = np.random.default_rng(0)
    samples = ib.sample_path(
        lambda t: 0.1 + 0.5 * t + rng.uniform(-0.004, 0.004, t.shape), metadata={"noise": 0.004}
    )
    assert samples.slope < 0.65
    assert not samples.converged


def test_even_points():
    assert ib.sample_path(lambda t: t, points=5).t.tolist() == [0, 0.25, 0.5, 0.75, 1]
    assert not ib.sample_path(lambda t: t, points=2).converged


def test_a_callable_may_change_its_argument():
    samples = ib.sample_path(lambda t: np.multiply(t, 0.5, out=t))
    assert np.array_equal(samples.loss, samples.t / 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ib.sample_path(lambda t: t * np.nan), "nan"),
        (lambda: ib.sample_path(lambda t: -t), r"\[0, inf\)"),
        (lambda: ib.sample_path(lambda t: 0.5, points=3), "3 values of t, got 1"),
        (lambda: ib.sample_path(lambda t: t, points=1), "points"),
        (lambda: ib.sample_path(lambda t: t, max_points=5), "max_points"),
        (lambda: ib.sample_path([0, 1]), "function"),
        (lambda: ib.PathSamples([0, 0.5, 1], [0.1]), "3 of t.*1 of loss"),
        (lambda: ib.PathSamples([0, 0.5, 1], 0.1), "3 of t.*1 of loss"),
        (lambda: ib.PathSamples([0, 0.5, 0.5, 1], [0] * 4), "0.5 is repeated"),
        (lambda: ib.PathSamples([0, 0.5], [0, 0]), r"1 \(the test prompt\) is missing"),
        (lambda: ib.PathSamples([], []), r"0 \(the anchor\) is missing"),
        (lambda: ib.PathSamples([0, 1, 2], [0] * 3), r"t must be in \[0, 1\]"),
        (lambda: ib.PathSamples([0, 1], [0, 2], {"ceiling": 1}), "ceiling"),
        (lambda: ib.PathSamples([0, 1], [0, 1], {"model": object()}), r"metadata\['model'\]"),
        (lambda: ib.PathSamples([0, 1], [0, 1], {"x": float("nan")}), "NaN"),
        (lambda: ib.PathSamples([0, 5e-324, 1], [0, 1, 0]).slope, "too close"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ib.InputError, match=message):
        call()
