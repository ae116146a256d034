import io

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
    marked = ["vacuous" in label.get_text() for label in bars.texts]
    assert marked == [*(bound.vacuous for bound in audit.bounds.values()), False]
