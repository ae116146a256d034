import json

import pytest

import iclbounds as ib
from iclbounds.cli import main
from iclbounds.plot import plot_anchors

# Slopes 0.5, 0.2 and 1; largest losses on the first half 0.25, 0.5 and 0.
EVEN, HIGH, LATE = (
    ib.PathSamples([0, 0.5, 1], loss) for loss in ([0, 0.25, 0.5], [0.4, 0.5, 0.5], [0, 0, 0.5])
)
STEEP = ib.PathSamples([0, 0.5, 0.75, 1], [0, 0, 0.5, 0.5])


def test_each_bound_is_the_least_of_the_anchors_own():
    result = ib.audit_anchors([STEEP, HIGH, EVEN], coverage=0.5)
    assert (result.measured, result.best) == (0.5, 2)
    assert result.bounds["lipschitz"].value == pytest.approx(0.25 + 0.5 / 2)
    assert result.bounds["paper_best"].value == pytest.approx(8 * 0.25 + 9 * 0.5 / 2)
    assert result.bounds["paper"].value == pytest.approx(8 * 0.25 + 9 / 2)
    assert result.pooled["lipschitz"].value == pytest.approx(0.5 + 0.2 / 2)
    assert all(bound.caveats == {ib.Caveat.ESTIMATED} for bound in result.bounds.values())
    assert json.loads(json.dumps(result.to_dict()))["best"] == 2
    assert plot_anchors(result).axes[0].lines[0].get_label() == "anchor 2, sampled slope 0.5"


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ([], "at least one"),
        (EVEN, "a sequence"),
        ([EVEN, 3], "each of paths"),
        ([EVEN, ib.PathSamples([0, 1], [0, 0.6])], "one test prompt"),
        ([ib.PathSamples([0, 1], [0, 1], {"test": query}) for query in "ab"], "the same test"),
        ([ib.PathSamples([0, 1], [0, 1], {"model": name}) for name in "ab"], "the same model"),
    ],
)
def test_paths_that_bound_different_things_are_refused(paths, message):
    with pytest.raises(ib.InputError, match=message):
        ib.audit_anchors(paths, coverage=0.5)


def test_the_command_takes_several_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ib.write_path(STEEP, "steep.json")
    ib.write_path(LATE, "late.json")
    files = ["audit", "steep.json", "late.json"]
    assert main([*files, "--coverage=0.5", "--plot=a.png"]) == 0
    assert "The best anchor is 'late.json'" in capsys.readouterr().out
    assert main([*files, "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["audits"]) == 4
    assert (tmp_path / "a.png").exists()
