import io

import numpy as np
import pytest

import iclbounds as ib
from iclbounds.plot import plot_drift, plot_formats


@pytest.mark.parametrize("noise", [0, 0.6])
def test_each_quantile_lies_under_its_guarantee(noise):
    model = ib.TaskModel.arithmetic(noise=noise)
    figure = plot_formats(model, true_task="add", n_demos=8, instruction_probs={6: {"-": 1}}, rng=0)
    figure.savefig(io.BytesIO())
    for axes in figure.axes[:5]:
        lines = {line.get_label(): line.get_ydata() for line in axes.lines}
        assert (lines["error, 95% quantile"] <= lines["finite-sample bound, δ = 0.05"]).all()
    assert [text.get_text() for text in figure.axes[5].texts] == ["no N suffices"] * bool(noise)


def test_the_simulated_dots_fall_on_their_side_of_the_drift():
    def model(noise):
        return ib.TaskModel.arithmetic(noise=noise)

    figure = plot_drift(model, [0.1, 0.8], true_task="add", instruction="-", rng=0)
    for line, sign in zip(figure.axes[0].lines, (1, -1), strict=True):
        assert len(line.get_xydata())
        for share, noise in line.get_xydata():
            drift = model(noise).drift(
                true_task="add", instruction_probs={"-": share, "+": 1 - share}
            )
            assert np.sign(drift[1]) == sign
