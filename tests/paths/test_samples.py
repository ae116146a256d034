import numpy as np
import pytest

import iclbounds as ib

GIVEN = {"t": [1, 0, 0.25], "loss": [0.5, 0, 0.25], "q0": [0, 1, 0.75], "q1": [0.5, 0, 0.125]}


def test_the_probabilities_are_sorted_with_t_and_frozen():
    q0 = np.array(GIVEN["q0"])
    samples = ib.PathSamples(**{**GIVEN, "q0": q0})
    q0[:] = 0
    assert (samples.q0.tolist(), samples.q1.tolist()) == ([1, 0.75, 0], [0, 0.125, 0.5])
    assert not samples.q0.flags.writeable
    assert ib.PathSamples(**samples.to_dict()) == samples


@pytest.mark.parametrize(
    ("q0", "q1", "slope"),
    [([0, 1, 0.5], [0.5, 0, 0.125], 2), ([0.5, 0.5, 0.5], [0.75, 0, 0.75], 3)],
)
def test_the_model_slope_is_the_steeper_of_the_two(q0, q1, slope):
    found = ib.PathSamples(**{**GIVEN, "q0": q0, "q1": q1}).model_slope
    assert (type(found), found.value) == (ib.Estimate, slope)


def test_plain_samples_have_no_model_slope():
    samples = ib.PathSamples([0, 1], [0, 1])
    assert (samples.q0, samples.q1, samples.model_slope) == (None, None, None)
    assert samples.to_dict() == {"metadata": {}, "t": [0, 1], "loss": [0, 1]}


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"q0": None}, "q0 is missing"),
        ({"q1": None}, "q1 is missing"),
        ({"q0": [0, 1]}, "3 of t.*2 of q0"),
        ({"q1": [0, -2.3, 1]}, r"q1 must be in \[0, 1\], got -2.3 at index 1"),
        ({"q1": [0, np.nan, 1]}, "q1 must be.*nan"),
    ],
)
def test_bad_probabilities(bad, message):
    with pytest.raises(ib.InputError, match=message):
        ib.PathSamples(**{**GIVEN, **bad})
