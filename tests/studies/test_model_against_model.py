"""Stored studies, paired prompt by prompt."""

import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_rgb

import iclbounds as ib
from iclbounds import plot, studies
from iclbounds.cli import main
from iclbounds.confidence.intervals import paired_verdict
from iclbounds.studies import comparison
from tests.studies.test_settling import QUERIES, TASK, Losing


def study(gap, **options):
    """Both models lose widely on the same queries, so only pairing shows a small gap."""
    model = Losing(lambda p: 0.8 * (int(p.query[1:]) % 2) + gap * len(p.demos))
    return studies.run_study(model, **{"task": TASK, "n_demos": [0, 1]} | options)


def test_the_leading_prompts_and_shared_sizes_are_paired():
    a, b, c = study(0), study(0.1, n_prompts=300, n_demos=[0, 1, 2]), study(0.1)
    result = studies.compare_studies({"a": a, "b": b, "c": c})
    assert result.verdicts["a", "b"] == ["cannot tell", "better"]
    assert result.verdicts["b", "a"] == ["cannot tell", "worse"]
    assert result.verdicts["b", "c"] == ["cannot tell"] * 2
    expected = ib.difference_interval([0] * 200, [0.1] * 200, delta=0.05 / 6)
    assert result.intervals["a", "b"][1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rng": 1}, "seed"),
        ({"task": TASK[1:]}, "tasks"),
        ({"task": [("x0", "other"), *TASK[1:]]}, "tasks"),
        ({"queries": QUERIES}, "queries"),
        ({"correct": "Do it.", "n_other": 0}, "instructions"),
        ({"n_demos": [2]}, "no number of demonstrations"),
    ],
)
def test_other_prompts_are_refused_by_name(change, cause):
    with pytest.raises(ib.InputError, match=cause):
        studies.compare_studies({"a": study(0), "b": study(0, **change)})


def test_the_command_gives_a_table_a_figure_and_a_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, gap in (("a_1", 0), ("b", 0.1)):
        studies.write_study(study(gap), f"{name}.study.json")
    command = ["compare", "a_1.study.json", "b.study.json", "--latex=t.tex", "--plot=p.png"]
    assert main([*command, "-o", "r.html", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert [row["verdict"] for row in printed["tables"]["differences"]] == ["cannot tell", "better"]
    assert r"a\_1 & b & $1$" in Path("t.tex").read_text()
    assert Path("p.png").stat().st_size > 1000
    assert "is better" in Path("r.html").read_text()
    assert main(command) == 2


def test_it_is_stored(tmp_path):
    result = studies.compare_studies({"a": study(0), "b": study(0.1)})
    studies.write_study(result, tmp_path / "r.json")
    opened = studies.read_study(tmp_path / "r.json")
    assert (opened.verdicts, opened.to_latex()) == (result.verdicts, result.to_latex())


def test_many_studies_are_ranked_and_each_verdict_is_worked_out_once(monkeypatch):
    gaps = [0.15, 0, 0.1, 0.001, 0.19, 0.05, 0.17]
    result = studies.compare_studies({f"m{i}": study(gap) for i, gap in enumerate(gaps)})
    judged = []
    monkeypatch.setattr(
        comparison, "paired_verdict", lambda *ends: judged.append(ends) or paired_verdict(*ends)
    )
    assert len(result.answers) == 21 + 1
    assert len(judged) <= 3 * 21 * 2  # both orders of a pair, and its row of the table, at each N
    losses, verdicts = plot.plot_comparison(result).axes
    names = [label.get_text().split()[0] for label in losses.get_yticklabels()]
    assert names == [f"m{i}" for i in np.argsort(gaps)]
    assert np.diff(losses.lines[-1].get_xdata()) == pytest.approx(np.diff(sorted(gaps)))
    key = {line.get_label(): to_rgb(line.get_color()) for line in verdicts.lines}
    cells = verdicts.collections[0].get_array()
    shown = [tuple(cells[place]) for place in [(0, 1), (0, 6), (6, 0)]]
    assert shown == [key["cannot tell"], key["better"], key["worse"]]
