import io

import pytest
from matplotlib.figure import Figure

import iclbounds as ib
from iclbounds import plot, studies
from iclbounds.adapters import FunctionModel
from tests.studies.test_settling import TASK, at_size
from tests.studies.test_trust import Doubler, questions

PATH = ib.PathSamples([0, 0.5, 1], [0, 0.1, 0.5])
LINES = ib.RegressionModel([1, -1], noise=2, instructions=ib.InstructionDensity([1, -1]))
BALL = {"true_task": 0, "inner_radius": 0.5, "outer_radius": 2}


def compared():
    model = FunctionModel(lambda pairs: [-2.0] * len(pairs), name="guesser")
    tasks = ib.TaskModel.arithmetic(max_operand=1, noise=0.2)
    return studies.compare_to_predictor(model, tasks, true_task=0, n_demos=[4], n_prompts=3)


def two_models():
    both = {name: studies.run_study(at_size(0.5), TASK, n_demos=[0]) for name in "ab"}
    return studies.compare_studies(both)


CALLS = {
    "plot_anchors": (2, lambda: [ib.audit_anchors([PATH], coverage=0.5)], {}),
    "plot_audit": (2, lambda: [ib.audit(PATH, coverage=0.5)], {}),
    "plot_ball": (1, lambda: [LINES, LINES.sample(5, true_task=0, n_demos=3, rng=0)], BALL),
    "plot_chain": (2, lambda: [ib.audit_chain([PATH], coverage=0.5)], {}),
    "plot_comparison": (2, lambda: [two_models()], {}),
    "plot_cube": (2, lambda: [ib.audit_cube(lambda u: u.mean(1), dim=2, degree=1, inner=0.5)], {}),
    "plot_curves": (1, lambda: [studies.Curve([0, 4], [[1, 0]] * 9, 0.05)], {}),
    "plot_drift": (
        1,
        lambda: [lambda noise: ib.TaskModel.arithmetic(noise=noise), [0.2, 0.8]],
        {"true_task": 0, "instruction": "-", "n_demos": 20},
    ),
    "plot_formats": (6, lambda: [LINES], {"true_task": 0, "n_demos": 4, "n_prompts": 20}),
    "plot_network": (4, lambda: [ib.audit_network(LINES.predict_batch, LINES, n_demos=2)], {}),
    "plot_predictor": (9, lambda: [compared()], {}),
    "plot_rollout": (1, lambda: [ib.rollout(abs, abs, max, 1.0, n_steps=2)], {}),
    "plot_steps": (1, lambda: [ib.rollout(abs, abs, max, 1.0, n_steps=2)], {}),
    "plot_trust": (1, lambda: [studies.when_to_trust(Doubler(), questions(range(9)))], {}),
}


@pytest.mark.parametrize("name", plot.__all__)
def test_a_plot_draws_on_the_users_axes_and_nowhere_else(name):
    count, arguments, keywords = CALLS[name]
    figure = Figure(figsize=(3 * count + 3, 3))
    other, *given = figure.subplots(1, count + 1)
    other.plot([0, 1], label="the user's own")
    ax = given if count > 1 else given[0]
    assert getattr(plot, name)(*arguments(), **keywords, ax=ax) is figure
    assert all(axes.has_data() for axes in given) and given[0].get_legend()
    assert (len(other.lines), other.get_legend(), figure.legends, figure.texts) == (1, None, [], [])
    figure.savefig(io.BytesIO())


def test_the_wrong_number_of_axes_is_refused():
    audit, axes = ib.audit(PATH, coverage=0.5), Figure().subplots()
    for wrong, cause in ((axes, "2 Axes"), ([axes, axes], "2 Axes"), ("left", "matplotlib Axes")):
        with pytest.raises(ib.InputError, match=cause):
            plot.plot_audit(audit, ax=wrong)


def test_the_ball_figure_has_its_curves_in_order():
    figure = plot.plot_ball(LINES, LINES.sample(5, true_task=0, n_demos=9, rng=0), **BALL)
    _, paper, _, odds, found = (line.get_ydata() for line in figure.axes[0].lines)
    assert (found <= odds).all() and (odds <= 0).all() and (paper > 0).all()
