"""An edited result is refused when it is opened, or else can be printed, reported and exported."""

import json
import math
import random
from pathlib import Path

import numpy as np
import pytest

import iclbounds as ib
from iclbounds import studies
from iclbounds.adapters import InstructionGradient, TokenScores
from iclbounds.studies.result import sections
from tests.stored_runs import STUDIES, Hashing

STORED = Path(__file__).parents[1] / "stored"
DELETED = object()
FILES = [
    *(f"version-3/{kind}.stored.json" for kind in ("models", "chains", "predictor", "trust")),
    "0.3.0/repeats-chain.stored.json",
    "0.3.0/each-once-candidates.study.json",
    "0.2.0/templates.study.json",
]


def edited(file, folder, path, value):
    """Return a copy of the file with one key, or one column of a table, deleted or replaced."""
    document = owner = json.loads((STORED / file).read_text("utf-8"))
    for key in path[:-1]:
        owner = owner[key]
    for each in owner if isinstance(owner, list) else [owner]:
        if value is DELETED:
            each.pop(path[-1], None)
        else:
            each[path[-1]] = value
    (folder / "edited.json").write_text(json.dumps(document))
    return folder / "edited.json"


def places(document):
    yield from ((key,) for key in document)
    for part in ("settings", "metadata", "tables"):
        yield from ((part, key) for key in document[part])
    for table, rows in document["tables"].items():
        yield from (("tables", table, column) for column in rows[0])


@pytest.mark.parametrize("file", FILES)
def test_what_opens_can_be_used(file, tmp_path):
    document, rng = json.loads((STORED / file).read_text("utf-8")), random.Random(0)
    edits = [(path, value) for path in places(document) for value in (DELETED, None, "x", [], -1)]
    n_refused = 0
    for path, value in rng.sample(edits, 15):
        try:
            result = studies.read_study(edited(file, tmp_path, path, value))
        except ib.InputError:
            n_refused += 1
            continue
        assert str(result) and result.title and result.to_dict()
        studies.write_study(result, tmp_path / "again.json")
        studies.write_tables(result, tmp_path / "tables")
        for section in sections(result):
            assert section.draw is None or section.draw(section.rows).axes
    assert n_refused


@pytest.mark.parametrize(
    ("file", "path", "value"),
    [
        (FILES[0], ("settings", "loss"), DELETED),
        (FILES[0], ("settings", "names"), []),
        (FILES[0], ("tables", "losses", "loss"), DELETED),
        (FILES[0], ("metadata",), None),
        (FILES[1], ("tables", "comparisons", "low"), "x"),
        (FILES[1], ("tables", "steps", "bound"), []),
        (FILES[2], ("tables", "bounds", "name"), "x"),
        (FILES[3], ("settings", "risk"), DELETED),
        (FILES[4], ("settings",), "x"),
        (FILES[5], ("tables", "loss", "mean"), DELETED),
        (FILES[5], ("tables", "tokens", "position"), "x"),
        (FILES[6], ("tables", "template_loss", "bound"), None),
    ],
)
def test_damage_is_found_on_opening(file, path, value, tmp_path):
    with pytest.raises(ib.InputError, match="damaged"):
        studies.read_study(edited(file, tmp_path, path, value))


def test_infinite_measurements_are_no_damage(tmp_path):
    class Extreme(Hashing):
        def instruction_gradient(self, prompt):
            return InstructionGradient(-1.0, 0.0, math.inf, math.inf)

        def token_scores(self, prompts):
            return [TokenScores((7,), np.array([-np.inf]), np.array([False]), (0,))] * len(prompts)

    study = STUDIES["shuffles"](Extreme(), tolerance=0.9)
    studies.write_study(study, tmp_path / "study.json")
    opened = studies.read_study(tmp_path / "study.json")
    assert opened.tables["mean_gradients"][0]["token_norm"] == "inf"
    assert opened.tables["tokens"][0]["log_prob"] == "-inf"
    studies.write_report(opened, tmp_path / "report.html")
