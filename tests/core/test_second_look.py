"""The confidence sequence, and the threshold that controls the selective risk."""

import itertools
import math

import mpmath as mp
import numpy as np
import pytest

import iclbounds as ib


def wealth(samples, mean):
    stakes = [mp.mpf("0.8") ** j for j in range(32)]
    gains = (mp.fprod(1 + c * (mean - x) / (1 - mean) for x in samples) for c in stakes)
    return mp.fdot(stakes, gains) / mp.fsum(stakes)


@pytest.mark.parametrize("samples", [[0] * 200, [0] * 95 + [1] * 5, [0.1, 0.2] * 100, [0.9]])
def test_the_bound_is_where_the_wealth_reaches_one_over_delta(samples):
    bound = mp.mpf(float(ib.mean_bound(samples, delta=0.05)))
    assert wealth(samples, bound * (1 - 1e-9)) < 20 < wealth(samples, bound * (1 + 1e-9))


def test_a_difference():
    found = ib.difference_interval([0.3, 0.9] * 100, [0.1, 0.8] * 100, delta=0.05)
    assert found == pytest.approx((0.1213121197639504, 0.17180734582587487), rel=1e-9)


def least_n(n_ones):
    def is_under(n):
        return ib.mean_bound(np.arange(n) < n_ones, delta=0.05) < 0.05

    return next(filter(is_under, itertools.count(n_ones + 1)))


def test_a_small_mean_is_told_early():
    assert [least_n(ones) for ones in range(4)] == [80, 142, 178, 213]
    # The exact chance that one look up to the 230th has seen few enough ones.
    going, told, looks = np.array([1.0]), 0, {least_n(ones): ones for ones in range(5)}
    for n in range(1, 231):
        going = np.convolve(going, [1 - 0.018, 0.018])
        if n in looks:
            told += going[: looks[n] + 1].sum()
            going[: looks[n] + 1] = 0
    assert told > 0.5


def test_the_loosest_safe_cut_is_taken():
    i = np.arange(200)
    scores, wrong = 1 - i / 200, (i >= 120) | (i % 40 == 39)
    cut = ib.selective_threshold(scores, wrong, risk=0.1, delta=0.05)
    assert np.flatnonzero(scores >= cut).tolist() == list(range(120))


def test_unlabelled_scores_let_most_be_accepted():
    rng, shares = np.random.default_rng(0), []
    for _ in range(200):
        u, chance = rng.random((2, 1000))
        others = rng.random(20_000)
        cut = ib.selective_threshold(1 - u, chance < u**3, risk=0.1, delta=0.05, unlabelled=others)
        shares.append(1 - cut)
    assert np.mean(shares) >= 0.65
    assert np.mean(np.array(shares) ** 3 / 4 > 0.1) <= 0.05


def test_tied_scores_are_accepted_together_or_not_at_all():
    wrong = [False] * 150 + [True] * 50
    assert ib.selective_threshold([1] * 200, wrong, risk=0.1, delta=0.05) == math.inf
    assert ib.selective_threshold([1] * 200, wrong, risk=0.5, delta=0.05) <= 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"wrong": [0.5, 0]}, "True or False"),
        ({"wrong": [True]}, "pairs"),
        ({"scores": [math.nan, 1]}, "scores"),
        ({"unlabelled": []}, "one or more"),
        ({"risk": 0}, "risk"),
    ],
)
def test_bad_input_is_named(change, cause):
    given = {"scores": [0.2, 0.9], "wrong": [True, False], "risk": 0.1, "delta": 0.05}
    with pytest.raises(ib.InputError, match=cause):
        ib.selective_threshold(**given | change)


def torch_scores(dtype, as_list=False):
    def convert(values):
        torch = pytest.importorskip("torch")
        tensor = torch.tensor(values).to(getattr(torch, dtype))
        return list(tensor) if as_list else tensor

    return convert


def pandas_scores(dtype):
    return lambda values: pytest.importorskip("pandas").Series(values, dtype=dtype)


SCORE_TYPES = {
    "float16": np.float16,
    "float32": np.float32,
    "float64": np.float64,
    "int8": np.int8,
    "list of float32": lambda values: list(np.float32(values)),
    **{f"pandas {name}": pandas_scores(name) for name in ("float32", "Float32", "Int64")},
    **{f"torch {name}": torch_scores(name) for name in ("bfloat16", "half", "float32", "int64")},
    "list of bfloat16": torch_scores("bfloat16", as_list=True),
}


@pytest.mark.parametrize("unlabelled", [None, "just above the wrong"])
@pytest.mark.parametrize("levels", [(2, 1), (1, 0), (-1, -2)])
@pytest.mark.parametrize("convert", SCORE_TYPES.values(), ids=SCORE_TYPES)
def test_the_threshold_parts_the_scores_in_their_own_type(convert, levels, unlabelled):
    scores, wrong = convert(np.repeat(levels, 200).tolist()), np.arange(400) >= 200
    others = unlabelled and [levels[0], math.nextafter(levels[1], 9)] * 50
    cut = ib.selective_threshold(scores, wrong, risk=0.1, delta=0.05, unlabelled=others)
    accepted = [each >= cut for each in scores] if isinstance(scores, list) else scores >= cut
    assert list(map(bool, accepted)) == (~wrong).tolist()


def test_the_threshold_is_the_next_number_of_the_type_all_over_its_range():
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    for low in every[np.isfinite(every) & (every != np.finfo(np.float16).max)][::97]:
        high = np.nextafter(low, np.float16(np.inf))
        scores = np.repeat([high, low], 100)
        assert ib.selective_threshold(scores, scores == low, risk=0.1, delta=0.05) == float(high)


def test_large_integer_scores_are_parted_exactly_or_refused():
    wrong = np.arange(400) >= 200
    with pytest.raises(ib.InputError, match="float64"):
        ib.selective_threshold(2**60 - wrong.astype(np.int64), wrong, risk=0.1, delta=0.05)
    scores = torch_scores("int64")((2**40 - wrong.astype(np.int64)).tolist())
    assert (scores >= ib.selective_threshold(scores, wrong, risk=0.1, delta=0.05)).sum() == 200


def test_a_quantiles_bound_covers_the_samples_that_tie_with_it():
    ties = np.arange(1, 1000) / 1000
    bounds = ib.quantile_bound(np.repeat(ties[:, None], 100, axis=1), quantile=0.9, delta=0.05)
    assert (bounds.value >= ties).all()
    assert bounds.value == pytest.approx(ties, rel=1e-14)
