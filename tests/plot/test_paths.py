import io

import numpy as np
import pytest

import iclbounds as ib
from iclbounds.plot import plot_audit


@pytest.mark.parametrize(
    "loss", [lambda t: t**2, lambda t: 0 * t, lambda t: 1.0 * (t > 0.3), lambda t: 40 * t]
)
def test_the_figure_shows_the_samples_and_every_bound(loss):
    audit = ib.audit(ib.sample_path(loss), coverage=0.5)
    figure = plot_audit({r"$\broken{ title$": audit})
    figure.savefig(io.BytesIO())
    path, bars = figure.axes
    assert path.lines[0].get_ydata().tolist() == audit.samples.loss.tolist()
    *others, best, _ = (label.get_text() for label in bars.texts)
    *forms, direct = audit.bounds.values()
    assert ["vacuous" in text for text in others] == [bound.vacuous for bound in forms]
    assert (best == "nothing below 1") == direct.vacuous


def test_the_figure_shows_the_probabilities_and_both_slopes():
    q0, q1 = [1 / 2, 1 / 2], [1 / 16, 1 / 8]
    samples = ib.PathSamples([0, 1], np.log([2, 8]), {"loss": "nll"}, q0=q0, q1=q1)
    figure = plot_audit(ib.audit(samples, coverage=0.5))
    figure.savefig(io.BytesIO())
    path, _ = figure.axes
    for part in ("slope 1.39", "own slope 0.0625", "moving target"):
        assert part in path.get_title()
    left_to_right = path.child_axes[0].get_ylim()[1] / path.get_ylim()[1]
    drawn = {line.get_label()[:2]: line.get_ydata() for line in path.lines}
    assert drawn["q₀"] * left_to_right == pytest.approx(q0)
    assert drawn["q₁"] * left_to_right == pytest.approx(q1)
