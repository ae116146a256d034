"""A certificate in the audits and on disk. None of this needs torch."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import iclbounds as ib
from iclbounds import plot
from iclbounds.paths.pieces import Piece
from tests.support import run_python, without

STORED = Path(__file__).parents[1] / "stored" / "path-3.json"


def certified(*branches, error=0.0):
    """Return a path whose loss is the largest of some polynomials in t, sampled at its ends."""
    errors = np.full(len(branches), error)
    piece = Piece(0, 1, 0, 1, np.array(branches, dtype=float), errors, errors)
    certificate = ib.Certificate([piece], 0.01, piece.steepest.attained)
    return ib.PathSamples([0, 1], piece.values(np.array([0, 1])).max(0), certificate=certificate)


ARCH = certified([0.1, 0.4, -0.4])  # its ends show neither its slope of 0.4 nor its top of 0.2


def test_the_audits_take_the_slope_and_the_pretraining_loss_from_the_certificate():
    audit = ib.audit(ARCH, coverage=0.75)
    assert audit.bounds["lipschitz"].value == pytest.approx(0.2 + 0.4 / 4, rel=1e-4)
    assert audit.bounds["paper_best"].value == pytest.approx(16 / 3 * 0.2 + 19 / 3 * 0.2, rel=1e-4)
    anchors, chain = (f([ARCH, ARCH], coverage=0.75) for f in (ib.audit_anchors, ib.audit_chain))
    assert chain.bounds["lipschitz"].value == pytest.approx(1 - 0.7**2, rel=1e-4)
    for bounds in (audit.bounds, anchors.bounds, anchors.pooled, chain.bounds, chain.sums):
        assert not any(bound.caveats for bound in bounds.values())
    for result in (audit, anchors, chain):
        assert "CERTIFIED" in str(result) and "ESTIMATED" not in str(result)
        json.dumps(result.to_dict())
    assert "certified enclosure" in [t.get_text() for t in plot.plot_audit(audit).legends[0].texts]
    assert plot.plot_anchors(anchors).axes and plot.plot_chain(chain).axes


def test_one_path_without_a_certificate_makes_the_result_an_estimate():
    for other in (ib.PathSamples([0, 1], [0.1, 0.1]), ib.PathSamples([0, 1], [0.9, 0.1])):
        anchors, chain = (
            f([ARCH, other], coverage=0.5) for f in (ib.audit_anchors, ib.audit_chain)
        )
        for bounds in (anchors.bounds, anchors.pooled, chain.bounds):
            assert all(ib.Caveat.ESTIMATED in bound.caveats for bound in bounds.values())


def test_a_sampled_row_among_certified_ones_is_marked_as_an_estimate():
    sampled = ib.PathSamples([0, 1], [0.9, 0.1])
    chain = ib.audit_chain([ARCH, ARCH], coverage=0.5, direct=sampled)
    anchors = ib.audit_anchors({"proven": ARCH, "other": sampled}, coverage=0.5)
    for result, name in ((chain, "direct answer"), (anchors, "other")):
        (marked,) = (line for line in str(result).splitlines() if "(estimated)" in line)
        assert marked.split("(estimated)")[0].strip() == name and "CERTIFIED" not in str(result)


def test_a_false_certificate_of_0_3_0_opens_whole_and_gives_no_bound():
    file = STORED.parent / "0.3.0" / "false-certificate.path.json"
    path = ib.read_path(file)
    assert path.to_dict().items() <= json.loads(file.read_text()).items()
    assert path.certificate.maximum() < path.loss.max()
    with pytest.raises(ib.InputError, match="certify the path again"):
        ib.audit(path, coverage=0.5)


def test_a_step_must_end_in_one_less_its_probability_however_small_that_is():
    def step(loss, q):
        return ib.PathSamples([0, 1], [0, loss], q0=[1, q], q1=[1, q])

    assert ib.audit_chain([step(1e-9, 1 - 1e-9)], coverage=0.5).measured == pytest.approx(1e-9)
    with pytest.raises(ib.InputError, match="end in 1 − q"):
        ib.audit_chain([step(1e-9, 1 - 5e-7)], coverage=0.5)


def test_only_a_branch_that_may_be_the_largest_counts():
    lines = [0.5, 0.1, 0], [0, 0, 0.55]  # the second is steeper, and stays 0.05 below the first
    assert float(certified(*lines).certificate.slope) == pytest.approx(0.1, rel=1e-4)
    in_doubt = certified(*lines, error=0.03).certificate
    assert float(in_doubt.slope) == pytest.approx(1.13, rel=1e-4) and not in_doubt.converged
    kinked = certified([0.75, -1, 0], [1, -3, 2]).certificate  # they cross at 1/2 ± √2/4
    assert float(kinked.slope) == pytest.approx(3, rel=1e-4)
    assert float(kinked.maximum(0.5, 0.6)) == pytest.approx(0.25, rel=1e-4)


def test_version_3_opens_without_torch_and_is_written_back_whole(tmp_path):
    code = f"import iclbounds as ib; print(ib.read_path({str(STORED)!r}).certificate.slope.value)"
    assert float(run_python(without("torch") + code)) == pytest.approx(10, rel=0.01)
    ib.write_path(ib.read_path(STORED), tmp_path / "path.json")
    (tmp_path / "printed.json").write_text(json.dumps(ib.read_path(STORED).to_dict()))
    for name in ("path.json", "printed.json"):
        assert (
            ib.read_path(tmp_path / name).to_dict().items()
            <= json.loads(STORED.read_text()).items()
        )
        assert ib.read_path(tmp_path / name).certificate.converged


def test_a_damaged_certificate_is_refused_or_proves_nothing(tmp_path):
    stored, file = json.loads(STORED.read_text()), tmp_path / "path.json"
    first, *others = stored["certificate"]["pieces"]

    def opened(pieces, **changes):
        certificate = stored["certificate"] | {"pieces": pieces}
        file.write_text(json.dumps(stored | {"certificate": certificate} | changes))
        return ib.read_path(file)

    assert float(opened(others).certificate.slope) == np.inf
    with pytest.raises(ib.InputError, match="damaged"):
        opened([first | {"slope_errors": [-1]}, *others])
    with pytest.raises(ib.InputError, match="enclosure"):
        opened([first, *others], loss=stored["loss"][::-1])


@pytest.mark.parametrize("where", [0.07, 0.3, 0.44, 0.93])
def test_a_small_step_beside_a_steeper_stretch_is_found_or_not_called_converged(where):
    path = ib.sample_path(lambda t: expit(30 * (t - 0.7)) + 0.03 * expit(3e4 * (t - where)))
    assert path.slope > 200 or not path.converged
