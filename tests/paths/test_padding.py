import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import iclbounds as ib
from tests.support import assert_bound, reference


@reference("eq54")
def test_eq54(given, expected):
    head = {"scores": given["scores"], "pad_scores": given["pad_scores"]}
    assert_bound(ib.padding_bound(**head, value_norm=given["C_V"]), expected, "second")
    assert_bound(ib.padding_bound(**head, value_norm=given["C_V"], sharp=True), expected, "first")


@reference("eq55")
def test_eq55(given, expected):
    arguments = {"tolerance": given["eps"], "value_norm": given["C_V"]}
    count = ib.max_padding(**arguments, logit_gap=given["gap"])
    (in_array,) = ib.max_padding(**arguments, logit_gap=[given["gap"]])
    if "max_m" in expected:
        assert count == in_array == expected["max_m"]
    else:
        assert math.log10(count) == pytest.approx(float(expected["log10_limit"]), rel=1e-14)
        assert 1e307 < in_array < np.inf


tokens = st.lists(st.tuples(st.floats(-8, 8), st.floats(-1, 1)), min_size=1, max_size=6)


@given(tokens, tokens)
def test_lemma_d1_against_attention(own, pads):
    (scores, values), (pad_scores, _) = np.transpose(own), np.transpose(pads)
    all_scores, all_values = np.transpose(own + pads)
    change = abs(softmax(all_scores) @ all_values - softmax(scores) @ values)
    head = {"scores": scores, "pad_scores": pad_scores, "value_norm": 1}
    first, second = ib.padding_bound(**head, sharp=True).value, ib.padding_bound(**head).value
    assert change - 1e-14 <= first <= second * (1 + 1e-12)


@given(st.floats(0.01, 1.9), st.floats(-2, 6))
def test_the_count_is_safe_and_one_more_is_not(tolerance, gap):
    count = ib.max_padding(tolerance=tolerance, value_norm=1, logit_gap=gap)

    def change(m):
        return 1 - softmax([gap] + [0] * m) @ ([1] + [-1] * m)

    assert change(count) - 1e-12 <= tolerance < change(count + 1) + 1e-12


def test_no_pads_masked_pads_and_any_number():
    for sharp in (False, True):
        for pads in ([], [-np.inf]):
            assert (
                ib.padding_bound(scores=[1], pad_scores=pads, value_norm=1, sharp=sharp).value == 0
            )
    assert ib.max_padding(tolerance=2, value_norm=1, logit_gap=-5) == math.inf
    counts = ib.max_padding(tolerance=[0, 1.5, 2], value_norm=1, logit_gap=0)
    assert counts.tolist() == [0, 3, math.inf]


def test_heads_broadcast():
    bound = ib.padding_bound(scores=[[0], [1e15]], pad_scores=[[0], [1e15 - 1]], value_norm=0.5)
    assert bound.log == pytest.approx([0, -1], abs=1e-14)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scores": []}, "one or more"),
        ({"scores": [-np.inf]}, "largest of scores"),
        ({"pad_scores": [np.nan]}, "pad_scores"),
        ({"value_norm": -1}, "value_norm"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ib.InputError, match=message):
        ib.padding_bound(**{"scores": [0], "pad_scores": [0], "value_norm": 1, **change})
