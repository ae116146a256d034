"""A printed limit is the one that was proven, or lies on its safe side."""

import math

import pytest

from iclbounds import plot, studies
from iclbounds.adapters import FunctionModel
from tests.studies.repeated_runs import Solver, problem


def flat_study(log_prob, **options):
    model = FunctionModel(lambda pairs: [log_prob] * len(pairs), name="flat")
    return studies.run_study(model, [("go", "went"), ("eat", "ate")], **options)


def test_the_tolerance_is_printed_in_full():
    assert "is under 0.12345649 at" in flat_study(0.0, tolerance=0.12345649).answers[0]
    with pytest.warns(UserWarning, match=r"the tolerance is 1\.2345678e-09\."):
        assert "is over 1.2345678e-09 at" in flat_study(-1.0, tolerance=1.2345678e-9).answers[0]


def test_a_tiny_probability_is_not_printed_as_zero():
    assert f"at N = 1 is {math.exp(-50):.2g}." in flat_study(-50.0).answers[0]


def test_a_share_after_at_most_is_rounded_up():
    class Silent(Solver):
        generate = None

    chain = studies.chain_guarantee(Silent(), [problem(0, [1]), problem(1), problem(2)])
    assert "on 33.3% of 3 problems, and its final answer was wrong on at most 33.4%" in str(chain)


def test_no_two_of_many_curves_look_alike():
    curves = {i: studies.Curve([0, 1], [[i / 10, 0]], delta=0.05) for i in range(10)}
    lines = [line for line in plot.plot_curves(curves).axes[0].lines if line.get_label().isdigit()]
    assert len({(line.get_color(), line.get_marker()) for line in lines}) == 10
