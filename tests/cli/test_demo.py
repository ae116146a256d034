"""The demo computes its table from samples, and the manual quotes that table."""

import contextlib
import io
import itertools
import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

from iclbounds.cli import _demo_command, main
from iclbounds.cli._demo_network import recorded_network
from iclbounds.cli._demo_samples import audits_of, recorded_path, recorded_samples
from tests.support import run_python, without

ROOT = Path(__file__).parents[2]
SAMPLES = recorded_samples()


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_json():
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(["demo", "--json"]) == 0
    return json.loads(printed.getvalue())


@pytest.fixture(scope="module")
def result():
    return as_json()


@pytest.fixture(scope="module")
def rows(result):
    """Each theorem's measured value, the paper's bound and ours."""
    return {
        name: (row["measured"], row["paper"]["value"], row["best"]["value"])
        for name, row in result["theorems"]["theorems"].items()
    }


def by_hand(path):
    """Return the last loss, Eq. 42 at its best degree, and the Lipschitz bound, at coverage ¼."""
    points = list(zip(path["t"], path["loss"], strict=True))
    slope = max(abs(b - a) / (v - u) for (u, a), (v, b) in itertools.pairwise(points))
    assert 0.25 in path["t"]
    s = max(loss for t, loss in points if t <= 0.25)
    paper = min(16**n * s + (1 + 16**n) * slope / (2 * math.sqrt(n)) for n in range(1, 200))
    return path["loss"][-1], paper, s + 0.75 * slope


def test_theorem_2_3_is_certified_and_just_above_its_value_by_hand(rows, result):
    path = recorded_path("certified")
    assert rows["2.3"] == pytest.approx(by_hand(path.to_dict()), rel=0.01)
    assert all(np.greater_equal(rows["2.3"], by_hand(path.to_dict()))) and rows["2.3"][2] < 1
    assert result["theorems"]["theorems"]["2.3"]["best"]["caveats"] == []


def test_theorem_3_1_by_hand(rows):
    losses, paper, best = np.transpose([by_hand(path) for path in SAMPLES["chain"]["steps"]])
    expected = 1 - np.prod(1 - losses), paper.sum(), 1 - np.prod(1 - best.clip(0, 1))
    assert rows["3.1"] == pytest.approx(expected, rel=1e-12)


def test_theorem_4_3_and_corollary_4_5_by_hand(rows):
    given = SAMPLES["predictor"]
    past, copy = (np.array(given["outputs"][task]) for task in ("past", "copy"))
    right, other = 0.8, 0.2 / (len({*past, *copy}) - 1)
    x, y = np.moveaxis(given["pairs"], -1, 0)
    truth, rival = (np.where(task[x] == y, right, other) for task in (past, copy))
    odds = 9 * np.prod((rival / truth)[:, :-1], axis=1)  # a wrong instruction gives 0.9 : 0.1
    errors = np.abs(rival - truth)[:, -1] * odds / (1 + odds)
    kl = np.mean(past != copy) * (right - other) * math.log(right / other)
    measured, paper, best = rows["4.3"]
    expected = np.sort(errors)[94], 9 * math.exp(-8 * kl / 2)
    assert (measured, paper) == pytest.approx(expected, rel=1e-9, abs=0)
    assert measured <= best < paper

    q1, q2 = (np.array(given["formats"][format]["q"])[:, -1] for format in "12")
    distance = max(np.abs(q - truth[:, -1]).mean() for q in (q1, q2))
    measured, paper, best = rows["4.5"]
    assert measured == pytest.approx(np.abs(q1 - q2).mean())
    hoeffding = math.sqrt(math.log(2 / 0.05) / 200)
    assert measured < best < measured + hoeffding
    assert 2 * distance < paper < 2 * (distance + hoeffding)


def test_theorem_4_7_by_hand(rows):
    losses, inside = (np.array(SAMPLES["cube"][key]) for key in ("losses", "inner_losses"))
    axes = [
        max(np.abs(np.diff(losses, axis=i)).max() * 2, np.abs(np.diff(inside, axis=i)).max() * 8)
        for i in range(5)
    ]
    slope, s = math.hypot(*axes), inside.max()
    errors = {n: slope * math.sqrt(5 / (4 * n)) for n in range(1, 20)}
    paper = min(error + 14 ** (5 * n) * (s + error) for n, error in errors.items())
    expected = losses[::2, ::2, ::2, ::2, ::2].max(), paper, s + slope * math.sqrt(5) * 0.75
    assert rows["4.7"] == pytest.approx(expected, rel=1e-12)


def test_the_trained_networks_rows_by_hand(result):
    samples, swap, regret = recorded_network(), *result["network"].values()
    (q1, exact1), (q2, exact2) = (
        np.array([*f.values()]) for f in samples["sensitivity"]["formats"]
    )
    assert swap["measured"] == pytest.approx(np.abs(q1 - q2).mean())
    three_terms = np.abs([exact1 - exact2, q1 - exact1, q2 - exact2]).mean(axis=1).sum()
    assert swap["measured"] < three_terms < swap["best"]["value"] < three_terms + 0.02
    entropy = -0.7 * math.log(0.7) - 0.3 * math.log(0.3 / 7)
    excess = np.mean(samples["regret"]["excess_losses"])
    assert regret["best"]["value"] == pytest.approx(entropy + excess)
    assert regret["best"]["caveats"] == ["ESTIMATED"] and not swap["best"]["caveats"]


def test_other_samples_give_other_bounds(monkeypatch):
    line = {"t": [0, 1], "loss": [0, 0.5]}
    changed = SAMPLES | {"chain": {"steps": [line], "direct": line}}
    monkeypatch.setattr(_demo_command, "recorded_samples", lambda: changed)
    row = as_json()["theorems"]["theorems"]["3.1"]
    assert (row["paper"]["value"], row["best"]["value"]) == pytest.approx((2 + 17 / 4, 0.5))


def test_the_first_screen_and_the_manual_show_those_rows(rows, capsys):
    main(["demo"])
    printed = capsys.readouterr()
    lines = (printed.out + printed.err).splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 80 and "surrogate" not in printed.out
    manual = (ROOT / "docs/measurements.md").read_text("utf-8").splitlines()
    for name, (measured, *bounds) in rows.items():
        line = next(each for each in lines if f" {name}  " in each)
        cells = [cell.rstrip("*+^") for cell in re.split(r"\s{2,}", line)[-3:]]
        (entry,) = (each for each in manual if re.match(rf"\| \w+ {name} \|", each))
        quoted = entry.strip("| ").split(" | ")[2:]
        assert [quoted[0], quoted[1], quoted[3]] == cells
        assert float(cells[0]) == pytest.approx(measured, rel=0.05, abs=0)
        assert (cells[2] == "nothing below 1") == (bounds[1] >= 1)
        for bound, cell, ratio in zip(bounds, quoted[1::2], quoted[2::2], strict=True):
            if cell != "nothing below 1":
                assert bound <= float(cell.replace(",", "")) <= 1.1 * bound
                assert float(ratio.replace(",", "")) == float(f"{bound / measured:.2g}")


def test_the_readme_quotes_the_least_and_the_largest_ratio(rows):
    ratios = [float(f"{paper / measured:.2g}") for measured, paper, _ in rows.values()]
    headline = f"from {min(ratios):,.0f} to {max(ratios):,.0f} times the measured value"
    assert headline in (ROOT / "README.md").read_text("utf-8")


def test_the_manual_quotes_the_predictors_figures():
    _, incorrect = (row for row in audits_of(SAMPLES).predictor.to_dict()["formats"][1::2])
    manual = (ROOT / "docs/measurements.md").read_text("utf-8")
    assert f"The model is {incorrect['model_error']:.2f} from the exact predictor" in manual
    assert f"nearer than {math.floor(1000 * incorrect['order_gap']) / 1000}" in manual


@pytest.mark.slow
def test_it_needs_no_torch_and_compiles_nothing(tmp_path):
    code = "from iclbounds.cli import main; sys.exit(main(['demo']))"
    text = run_python(without("torch", "transformers", "huggingface_hub", "numba") + code)
    assert "HuggingFaceTB/SmolLM2-360M" in text
    assert imread(tmp_path / "iclbounds-demo.png").std() > 0


def test_it_replaces_its_own_figure_and_no_other_file(tmp_path, capsys):
    figure = tmp_path / "iclbounds-demo.png"
    assert main(["demo", "--coverage", "0"]) == 0
    assert "surrogate" in capsys.readouterr().out
    first = figure.read_bytes()
    assert main(["demo", "--steps"]) == 0
    assert list(tmp_path.iterdir()) == [figure] and figure.read_bytes() != first
    edited = first[:100] + bytes([first[100] ^ 1]) + first[101:]  # its text chunk is still there
    figure.write_bytes(edited)
    (tmp_path / "iclbounds-demo-2.png").write_text("mine")
    assert main(["demo", "--steps"]) == 0
    assert "iclbounds-demo-3.png" in capsys.readouterr().err
    assert (figure.read_bytes(), Path("iclbounds-demo-2.png").read_text()) == (edited, "mine")


def test_a_named_figure_is_replaced_only_when_asked(capsys):
    Path("mine.svg").write_text("mine")
    assert main(["demo", "--plot", "mine.svg"]) == 2
    assert (capsys.readouterr().out, Path("mine.svg").read_text()) == ("", "mine")
    assert main(["demo", "--steps", "--plot", "mine.svg", "--overwrite"]) == 0
    assert "<svg" in Path("mine.svg").read_text()


def test_the_demo_has_a_path_with_a_bound_that_says_something(result):
    paths = result["paths"]
    assert all(path["bounds"]["paper"]["vacuous"] and path["converged"] for path in paths.values())
    assert not paths["new_query"]["bounds"]["lipschitz"]["vacuous"]


def test_the_demo_shows_format_6_both_converging_and_failing(result):
    rows = result["formats"]
    assert [row["demos_needed"] is None for row in rows] == [False] * 6 + [True]
    assert "'subtract' wins" in rows[-1]["reason"]
