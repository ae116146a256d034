"""Runs every example of the README and the manual."""

import doctest
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from iclbounds.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
TASK = "input,output\ngo,went\nsee,saw\neat,ate\nrun,ran\nsit,sat\nfly,flew\n"
REVIEWS = "text,label\nSuperb.,good\nAwful.,bad\nI loved it.,good\nDull.,bad\n"
LAKES = [
    {"question": "is it deep", "passage": f"The lake is {depth} m deep.", "label": depth > 9}
    for depth in (1, 90)
]
SUMS = [{"question": f"{a}+2+3", "answer": f"{a}+2={a + 2}\n#### {a + 5}"} for a in range(3)]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def pages_with(language):
    return [
        pytest.param(
            page,
            id=page.name,
            marks=[pytest.mark.pretrained] * ("SmolLM2" in "".join(blocks(page, language))),
        )
        for page in PAGES
        if blocks(page, language)
    ]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    (tmp_path / "verbs.csv").write_text(TASK)
    inputs = [line.partition(",")[0] for line in TASK.splitlines()[1:]]
    (tmp_path / "copies.csv").write_text("input,output\n" + "".join(f"{x},{x}\n" for x in inputs))
    (tmp_path / "reviews.csv").write_text(REVIEWS)
    (tmp_path / "lakes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in LAKES))
    (tmp_path / "sums.jsonl").write_text("".join(json.dumps(row) + "\n" for row in SUMS))
    for name, rows in [
        ("forward", TASK.splitlines()[1:3]),
        ("backward", TASK.splitlines()[2:0:-1]),
    ]:
        (tmp_path / f"{name}.csv").write_text("\n".join(["input,output", *rows]))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", pages_with("pycon"))
def test_interactive_examples(page):
    test = doctest.DocTestParser().get_doctest(
        "\n".join(blocks(page, "pycon")), {}, page.name, "", 0
    )
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed, tried = runner.run(test)
    assert (failed, tried > 0) == (0, True)


@pytest.mark.parametrize("page", pages_with("python"))
def test_programs(page, capsys):
    program = "\n".join(blocks(page, "python"))
    if "import torch" in program:
        pytest.importorskip("torch")
    exec(program, {})
    assert capsys.readouterr().out


def test_the_manuals_sparse_regression_is_short_and_is_the_posterior_mean():
    page, names = blocks(ROOT / "docs" / "networks.md", "python"), {}
    (place,) = (i for i, block in enumerate(page) if "class SparseRegression" in block)
    exec(page[place] + page[place + 1], names)
    assert len(page[place].splitlines()) <= 25 and names["audit"].excess_loss[-1] > 0.1
    law = names["SparseRegression"]()
    batch = law.sample_batch(1, n_demos=3, rng=np.random.default_rng(0))
    y, weights, means = batch.outputs[0, :3], [], []
    for x in (batch.inputs[0][:, support == 1] for support in law.supports):
        weights.append(stats.multivariate_normal.pdf(y, cov=x[:3] @ x[:3].T + np.eye(3) / 4))
        means.append(x[3] @ np.linalg.solve(x[:3].T @ x[:3] + np.eye(2) / 4, x[:3].T @ y))
    assert law.predict_batch(batch)[0, 3] == pytest.approx(np.average(means, weights=weights))


@pytest.mark.parametrize("page", pages_with("console"))
def test_commands(page):
    commands = "".join(blocks(page, "console")).replace("\\\n", "").splitlines()
    for command in commands:
        assert command.startswith("$ iclbounds ")
        assert main(shlex.split(command)[2:]) == 0
        for result in Path().glob("report.*"):  # each example stands by itself
            result.unlink()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#\s]+)[^)]*\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
