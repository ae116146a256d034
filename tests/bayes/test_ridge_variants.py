"""Ridge with a covariance and with no noise, beside pseudo-inverses and log-determinants."""

import numpy as np
import pandas as pd
import pytest

import iclbounds as ib

SKEWED = np.array([[4, 1.5, 0], [1.5, 1, 0.01], [0, 0.01, 0.01]])
SINGULAR = np.array([[1.0, 2, 0], [2, 4, 0], [0, 0, 1]])


def least_norm(batch):
    x, y, out = batch.inputs, batch.outputs, np.zeros(batch.outputs.shape)
    for n in range(1, batch.n_demos + 1):
        weights = np.linalg.pinv(x[:, :n], rtol=1e-11) @ y[:, :n, None]
        out[:, n] = np.vecdot(weights[..., 0], x[:, n])
    return out


@pytest.mark.parametrize("covariance", [SKEWED, SINGULAR, [1, 1e-30, 0]])
def test_inputs_have_the_covariance(covariance):
    model = ib.RidgeModel(3, noise=1, covariance=covariance)
    matrix = covariance if np.ndim(covariance) == 2 else np.diag(covariance)
    x = model.sample_batch(20_000, n_demos=1, rng=0).inputs.reshape(-1, 3)
    sizes = np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    assert (abs(x.T @ x / len(x) - matrix) <= 0.03 * sizes).all()
    assert (abs(model.covariance - matrix) <= 1e-14 * sizes).all()


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize(("dim", "covariance"), [(1, None), (3, SKEWED), (3, SINGULAR), (20, None)])
def test_with_no_noise_the_predictor_is_least_squares_of_least_norm(dim, covariance, noise):
    source = ib.RidgeModel(dim, noise=noise, covariance=covariance)
    batch = source.sample_batch(50, n_demos=8, rng=0)
    found = ib.RidgeModel(dim, noise=0).predict_batch(batch)
    assert found == pytest.approx(least_norm(batch), rel=1e-8, abs=1e-10)
    if not noise and dim < 8:
        assert found[:, dim:] == pytest.approx(batch.outputs[:, dim:], abs=1e-10)


@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
def test_repeated_and_zero_inputs_are_averaged_at_any_scale(size):
    inputs = size * np.array([[[0, 0], [1, 1], [1, 1], [2, 2], [1, 0], [0, 1]]])
    batch = ib.PromptBatch(inputs=inputs, outputs=[[5, 1, 3, 4, 7, 0]])
    found = ib.RidgeModel(2, noise=0).predict_batch(batch)[0]
    assert found == pytest.approx([0, 0, 1, 4, 1, -5])


def test_the_regret_bound_counts_only_the_directions_that_were_seen():
    bound = ib.regret_bound(ib.RidgeModel(20, noise=0.5), n_demos=[0, 5])
    assert bound.value == pytest.approx([0, 10.986122886681098], rel=1e-14)
    assert ib.regret_bound(ib.RidgeModel(2, noise=0), n_demos=[0, 1]).value.tolist() == [0, np.inf]
    for covariance, slack in [(SKEWED, 1.7), (SINGULAR, 1.2)]:
        model = ib.RidgeModel(3, noise=0.5, scale=2, covariance=covariance)
        for n in (1, 2, 30):
            x = model.sample_batch(2000, n_demos=n - 1, rng=0).inputs
            regret = np.linalg.slogdet(np.eye(3) + 16 * x.mT @ x)[1].mean() / 2
            assert regret < ib.regret_bound(model, n_demos=n).value < (slack + 0.2) * regret


def test_a_covariances_columns_follow_its_rows_by_label():
    table = pd.DataFrame(SKEWED, list("abc"), list("abc"))[list("cab")]
    assert ib.RidgeModel(3, noise=1, covariance=table).covariance == pytest.approx(SKEWED)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariance": np.eye(3)}, r"shape \(2, 2\)"),
        ({"covariance": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"covariance": [[1, 2], [2, 1]]}, "positive semi-definite"),
        ({"covariance": [[1, 1], [1, 0]]}, "positive semi-definite"),
        ({"covariance": [1, -1]}, "each variance"),
        ({"covariance": [0, 0]}, "a positive variance"),
        ({"noise": -1}, "noise"),
        ({"noise": 1e-60}, "unless it is 0"),
    ],
)
def test_bad_input_gets_the_cause(options, message):
    with pytest.raises(ib.InputError, match=message):
        ib.RidgeModel(2, **{"noise": 1, **options})
