"""What the library says on the paper's three claims, and the figures that go with it."""

import math

import numpy as np
import pytest

import iclbounds as ib
from iclbounds import plot, studies
from iclbounds.adapters import FunctionModel
from iclbounds.cli._demo_formats import describe_wrong_instruction, format_rows
from iclbounds.plot.study_figures import plot_sensitivity

STEEP = ib.PathSamples([0, 1], [0, 0.4])


@pytest.mark.parametrize(
    ("ends", "poorly_learnt", "warning"),
    [
        ([(0.95, 0.95), (0.95, 0.95)], (0, 1), "mostly gets steps 0, 1 wrong"),
        ([(0, 0.1), (0.6, 0.4)], (1,), "mostly gets step 1 wrong"),
        ([(0.4, 0.4), (0.4, 0.4)], (), "the chain mostly fails"),
        ([(0, 0.1), (0, 0.1)], (), None),
    ],
)
def test_flatness_is_a_merit_only_of_a_chain_that_is_well_learnt(ends, poorly_learnt, warning):
    audit = ib.audit_chain(
        [ib.PathSamples([0, 1], each) for each in ends], coverage=0.5, direct=STEEP
    )
    assert "flatter than the direct answer: 2 of 2" in str(audit)
    assert audit.poorly_learnt == poorly_learnt
    assert warning in str(audit) if warning else "no merit" not in str(audit)


def test_a_direct_answer_that_is_flat_for_being_wrong_is_named():
    wrong = ib.PathSamples([0, 1], [0.99, 0.99])
    assert "direct answer is poorly" in str(ib.audit_chain([STEEP], coverage=0.5, direct=wrong))


def study_with(gap, right=0.9, **options):
    """Return a study of a model that a wrong instruction costs `gap(N)` of its probability."""

    def score(pairs):
        sizes = [(text.count("->") - 1, "Wrong" in text) for text, _ in pairs]
        return [math.log(right - is_wrong * gap(n)) for n, is_wrong in sizes]

    asked = {"correct": "Right", "incorrect": "Wrong", "n_demos": [0, 1, 2, 4], "n_other": 0}
    task = [(str(k), str(k + 1)) for k in range(9)]
    return studies.run_study(FunctionModel(score, name="mine"), task, **asked | options)


@pytest.mark.parametrize(
    ("gap", "difference", "verdict", "words"),
    [
        (lambda n: 0.4 / n if n else 0, -0.3, "falls", "matters less"),
        (lambda n: 0.1 * n, 0.3, "rises", "matters more"),
        (lambda n: 0.2, 0, "cannot tell", "interval contains 0"),
    ],
)
def test_a_study_compares_its_smallest_positive_n_with_its_largest(
    gap, difference, verdict, words, tmp_path
):
    study = study_with(gap)
    (row,) = study.tables["sensitivity_change"]
    assert (row["from_n_demos"], row["to_n_demos"], row["verdict"]) == (1, 4, verdict)
    assert row["difference"] == pytest.approx(difference, abs=1e-12)
    assert difference - 0.1 < row["low"] < difference < row["high"] < difference + 0.1
    assert words in str(study) and "learnt the task" not in str(study)
    studies.write_study(study, tmp_path / "study.json")
    assert studies.read_study(tmp_path / "study.json") == study


def test_a_fall_in_a_failing_model_is_qualified_and_one_positive_n_gives_no_finding():
    assert "not show that it has learnt" in str(study_with(lambda n: 0.3 / (n or 1), right=0.4))
    assert "sensitivity_change" not in study_with(lambda n: 0.1, n_demos=[0, 4]).tables


def test_a_small_sensitivity_is_drawn_clear_of_the_axis():
    rows = study_with(lambda n: 0.5 * 0.1**n).tables["sensitivity"]
    (axes,) = plot_sensitivity(rows, 0.1).axes
    heights = axes.transLimits.transform(axes.transScale.transform([(1, 5e-3), (1, 5e-5)]))[:, 1]
    assert heights[0] > heights[1] + 0.2 and heights[1] > 0.1


@pytest.mark.parametrize(("n_steps", "scale"), [(1, "linear"), (3, "linear"), (30, "symlog")])
def test_a_rollouts_figure_shows_its_drift_and_its_bound(n_steps, scale):
    run = ib.rollout(lambda z: z + 0.125, lambda z: z, lambda z, a: z + a, 1.0, n_steps=n_steps)
    (axes,) = plot.plot_rollout(run).axes
    for line in axes.lines:
        assert line.get_ydata() == pytest.approx((2.0 ** np.arange(n_steps) - 1) / 8)
    assert len(axes.lines) == 2 and axes.get_yscale() == scale
    with pytest.raises(ib.InputError, match="must be a Rollout"):
        plot.plot_rollout(run.drift)


def test_the_formats_figure_can_show_the_sharp_bound():
    words = [[0.7, 0.3], [0.3, 0.7]]
    coins = ib.TaskModel(
        prior=[0.5, 0.5],
        inputs=[[1], [1]],
        outputs=[[[0.1, 0.9]], [[0.9, 0.1]]],
        instructions=words,
    )
    asked = {"true_task": 0, "n_demos": 12, "rng": 0}
    figures = (plot.plot_formats(coins, sharp=sharp, **asked) for sharp in (False, True))
    (_, usual), (measured, sharp) = (each.axes[0].lines[:2] for each in figures)
    assert 0.99 * measured.get_ydata()[-1] <= sharp.get_ydata()[-1] < usual.get_ydata()[-1] / 2


def test_both_views_of_the_demo_give_one_count():
    (count,) = (row["demos_needed"] for row in format_rows() if row["format"] == 2)
    assert f"{count} examples suffice" in describe_wrong_instruction()


def test_an_incomplete_certificate_is_not_called_a_proof():
    pytest.importorskip("torch")
    from iclbounds.adapters import certify_path

    with pytest.warns(UserWarning, match="time limit"):
        path = certify_path(lambda x: x * x, 0.0, 1.0, timeout=0)
    text = str(ib.audit(path, coverage=0.5))
    assert "proves nothing" in text and "are CERTIFIED" not in text
